"""Holds conversion and the back ends, and llama.cpp on our files, to Hugging Face transformers.

OCHRE_TORCH_PYTHON names an interpreter with torch and transformers. The tiny models have random weights.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from cases import CASES
from checkpoints import save

pytestmark = pytest.mark.full

LIMIT = 2e-5  # the file of predictions is rounded to 16 bits, and the reference keeps its cache in halves
QUANTISED_LIMIT = 2e-4  # against MXFP4, fast code rounds its inputs to 8 bits
TIES_LIMIT = 1e-2  # rounding can turn a near tie between experts, which spoils a few positions but not the median
PEER_DEPARTS = {
    "deepseek2-groups": "llama.cpp scores a group of V2's experts by its best two, not its best",
    "gpt-oss-ramp": "llama.cpp rounds the ends of YaRN's ramp",
}
SCALED = ["llama3", "llama-linear", "qwen3-yarn", "qwen3-gain", "deepseek3", "gemma3-pattern"]


@pytest.fixture(scope="module")
def predict():
    if "OCHRE_TORCH_PYTHON" not in os.environ:
        pytest.skip("OCHRE_TORCH_PYTHON is not set")
    command = [os.environ["OCHRE_TORCH_PYTHON"], Path(__file__).with_name("transformers_logits.py")]
    return lambda *arguments: subprocess.run([*command, *arguments], check=True)


@pytest.fixture(scope="module")
def cases(predict, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    predict("random", folder)
    return folder


@pytest.fixture
def flags(output, tmp_path):
    """Converts a folder, and gives the flags that compare it with a file of predictions."""

    def make(folder, logits):
        output("convert", folder, tmp_path / "f32.gguf", "--type", "f32")
        return ["-m", tmp_path / "f32.gguf", "-c", "256", "--kl-divergence-base", logits, "--kl-divergence"]

    return make


def divergence(report, statistic="Mean"):
    value = float(re.search(rf"{statistic}\s+KLD:\s*(\S+)", report)[1])
    print(f"{statistic} KL divergence: {value:.2g}")
    return abs(value)


def assert_close(report, name):
    routed = re.search("num_experts|top_k_experts", json.dumps(CASES[name]))
    assert divergence(report, "Median") < (QUANTISED_LIMIT if "mxfp4" in name else LIMIT)
    assert divergence(report) < (TIES_LIMIT if routed else LIMIT)


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("name", CASES)
def test_tiny_model(output, cases, flags, name, device):
    assert_close(output("perplexity", *flags(cases / name, cases / f"{name}.logits"), "--device", device), name)


@pytest.mark.parametrize("name", CASES)
def test_llama_cpp_on_our_file(llama_perplexity, cases, flags, name):
    report = llama_perplexity(*flags(cases / name, cases / f"{name}.logits"), "-t", "1", "-ngl", "0", "-fa", "off")
    if name in PEER_DEPARTS and divergence(report, "Median") > LIMIT:
        pytest.xfail(PEER_DEPARTS[name])
    assert_close(report, name)


@pytest.mark.parametrize("name", SCALED)
def test_the_comparison_notices_a_missing_scaling(output, cases, flags, tmp_path, name):
    folder = shutil.copytree(cases / name, tmp_path / name)
    config = json.loads((folder / "config.json").read_text())
    rope = config["rope_parameters"]
    rope.get("full_attention", rope)["rope_type"] = "default"
    save({"config.json": config}, folder)
    report = output("perplexity", *flags(folder, cases / f"{name}.logits"), "--device", "reference")
    assert divergence(report, "Median") > 100 * LIMIT


def test_smollm2(ochre, output, predict, flags, tmp_path):
    result = ochre("pull", "HuggingFaceTB/SmolLM2-135M-Instruct")
    if result.returncode != 0:
        pytest.skip(f"the model is not available: {result.stderr}")
    converted = Path(result.stdout.strip())
    folder = converted.parents[3] / "snapshots" / converted.parent.name
    predict("real", folder, tmp_path / "logits")
    assert divergence(output("perplexity", *flags(folder, tmp_path / "logits"), "--device", "reference")) < LIMIT
