"""Loads GGUF files that llama.cpp's own programs wrote, with random weights.

The converter's files are compared with transformers, and need LLAMA_CPP_SOURCE and OCHRE_TORCH_PYTHON. Those of
test-llama-archs are compared with llama-perplexity, and need LLAMA_CPP_BIN.
"""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cases import CONVERSIONS
from checkpoints import byte_tokenizer
from raw_gguf import ARRAY, TEXT, U32, Model
from test_transformers import LIMIT, assert_close, divergence

pytestmark = pytest.mark.full

F32, F16 = 0, 1
DENSE_ARCHITECTURES = ["llama", "mistral3", "qwen2", "qwen3", "qwen35", "gemma3", "gemma4"]
MOE_ARCHITECTURES = ["llama", "mistral3", "qwen3moe", "qwen35moe", "qwen3next", "deepseek2", "gpt-oss"]
GENERATED_MODELS = [f"{name}-dense" for name in DENSE_ARCHITECTURES] + [f"{name}-moe" for name in MOE_ARCHITECTURES]


@pytest.fixture(scope="module")
def converted_directory(tmp_path_factory):
    for variable in ["LLAMA_CPP_SOURCE", "OCHRE_TORCH_PYTHON"]:
        if variable not in os.environ:
            pytest.skip(f"{variable} is not set")
    directory = tmp_path_factory.mktemp("converted")
    script = Path(__file__).with_name("upstream_converter.py")
    subprocess.run([os.environ["OCHRE_TORCH_PYTHON"], script, os.environ["LLAMA_CPP_SOURCE"], directory], check=True)
    return directory


def make_comparison_flags(model_path, logits_path):
    return ["-m", model_path, "-c", 256, "--kl-divergence-base", logits_path, "--kl-divergence"]


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("name", CONVERSIONS)
def test_converted_file_matches_transformers(output, converted_directory, name, device):
    flags = make_comparison_flags(converted_directory / f"{name}.gguf", converted_directory / f"{name}.logits")
    case_name = name.removesuffix(f"-{CONVERSIONS[name][1]}")
    assert_close(output("perplexity", *flags, "--device", device), case_name)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("qwen35-default", ["blk.0.attn_qkv_gate.weight", "blk.0.ssm_beta_alpha.weight"]),
        ("qwen2-fused", ["blk.0.attn_qkv.weight", "blk.0.attn_qkv.bias"]),
        ("qwen35moe-fused", ["blk.3.attn_qkv.weight"]),
        ("mixtral-default", ["llama.expert_count"]),
        ("qwen35-rotated", ["prism.hadamard.tied_output"]),
        ("qwen3moe-rotated", ["prism.hadamard.weight_names"]),
        ("llama3-fp8", ["blk.0.attn_q.scale", "blk.0.attn_k.k_scale", "blk.0.attn_v.v_scale"]),
        ("llama3-fp8-channel", ["blk.0.attn_q.scale"]),
        ("qwen3moe-fp8", ["blk.0.ffn_up_exps.scale"]),
    ],
)
def test_converted_file_has_the_form_under_test(output, converted_directory, name, expected):
    listing = output("inspect", converted_directory / f"{name}.gguf", "--tensors")
    assert [entry for entry in expected if entry not in listing] == []


@pytest.mark.parametrize("name", ["qwen35-mtp-default", "qwen35moe-fused", "qwen3next-default"])
def test_converted_mtp_layer_drafts_tokens(output, converted_directory, name):
    command = ["run", "-m", converted_directory / f"{name}.gguf", "-p", "abc", "-no-cnv", "-n", 16, "--temp", 0]
    assert output(*command, "--spec-type", "draft-mtp") == output(*command)


@pytest.fixture(scope="module")
def generated_directory(llama_cpp, tmp_path_factory):
    directory = tmp_path_factory.mktemp("generated")
    pattern = f"^({'|'.join(DENSE_ARCHITECTURES + MOE_ARCHITECTURES)})$"
    subprocess.run([llama_cpp("test-llama-archs"), "-a", pattern, "-s", "1", "-d", "0.06", "-o", directory], check=True)
    return directory


def make_sensitive(model):
    """Adds a tokenizer of the ASCII bytes, and moves norm weights near 1, since near 0 they hide any error."""
    tokens = list(byte_tokenizer()["model"]["vocab"])[:127] + ["th"]
    model.keys = {name: value for name, value in model.keys.items() if not name.startswith("tokenizer.")} | {
        "tokenizer.ggml.model": (TEXT, "gpt2"),
        "tokenizer.ggml.pre": (TEXT, "gpt-2"),
        "tokenizer.ggml.tokens": (ARRAY, (TEXT, tokens)),
        "tokenizer.ggml.merges": (ARRAY, (TEXT, ["t h"])),
        "tokenizer.ggml.eos_token_id": (U32, 0),
    }
    for name, (shape, type_id, content) in model.tensors.items():
        if "norm" in name or "output_scale" in name:
            values = np.frombuffer(content, {F32: "f4", F16: "f2"}[type_id])
            model.tensors[name] = shape, type_id, (values + 1).tobytes()
    return model


@pytest.mark.parametrize("name", GENERATED_MODELS)
def test_generated_model_matches_llama_cpp(output, llama_perplexity, generated_directory, text_file, tmp_path, name):
    path = make_sensitive(Model.read(generated_directory / f"{name}.gguf")).write(tmp_path / "model.gguf")
    flags = make_comparison_flags(path, tmp_path / "base.logits")
    llama_perplexity(*flags[:-1], "-f", text_file, "--chunks", 1, "-t", 1, "-ngl", 0, "-fa", "off")
    for device in ["reference", "cpu"]:
        assert divergence(output("perplexity", *flags, "--device", device), "Median") < LIMIT
    control = output("perplexity", *flags, "--rope-freq-base", 10)
    assert divergence(control, "Median") > 10 * LIMIT
