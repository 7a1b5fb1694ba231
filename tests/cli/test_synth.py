"""`ochre synth`, on one or two layers."""

import math
import re
import subprocess

import pytest

# One shape of each architecture, with a tensor that marks it.
FAMILIES = {
    "qwen3.5-0.8b": "blk.0.ssm_alpha",
    "qwen3-30b-a3b": "blk.0.ffn_down_exps",
    "qwen3.5-35b-a3b": "blk.1.ffn_gate_inp_shexp",
    "qwen3-next-80b-a3b": "blk.0.ssm_ba",
    "deepseek-v2-lite": "blk.1.attn_k_b",
    "gpt-oss-20b": "blk.0.attn_sinks",
    "gemma-3-4b": "blk.1.post_ffw_norm",
    "gemma-4-e4b": "per_layer_token_embd",
    "ministral-3-3b": "blk.1.ffn_down",
}


def types_of(output, path):
    return dict(
        re.findall(r"^\s*(\S+)\.weight\s.*?\b(Q\w+|F32|BF16|MXFP4)\b", output("inspect", path, "--tensors"), re.M)
    )


def test_a_mix_has_the_published_formats_and_runs(output, tmp_path):
    path = tmp_path / "model.gguf"
    output("synth", "Qwen3-0.6B", "q4_k_m", path, "--layers", 2)
    fine = {name for name, kind in types_of(output, path).items() if kind == "Q6_K"}
    assert fine == {"token_embd", "blk.1.attn_v", "blk.1.ffn_down"}
    assert "qwen3-0.6b (random weights)" in output("inspect", path)
    assert len(set(output("run", "-m", path, "-p", "Hi", "-n", 8, "-s", 1, "-c", 64).split("w"))) > 4


@pytest.mark.parametrize("shape", FAMILIES)
def test_each_architecture_has_a_tiny_model(output, tmp_path, shape):
    path = tmp_path / "model.gguf"
    output("synth", shape, "Q8_0", path, "--tiny")
    assert FAMILIES[shape] in types_of(output, path)
    assert path.stat().st_size < 4e6


def test_rows_that_are_not_whole_blocks_fall_back(output, tmp_path):
    path = tmp_path / "model.gguf"
    output("synth", "deepseek-v2-lite", "Q4_K_M", path, "--tiny", "--layers", 4)
    types = types_of(output, path)
    parts = ["1.ffn_gate_inp", "1.ffn_up_exps", "1.ffn_down_exps", "3.ffn_down_exps"]
    assert [types[f"blk.{part}"] for part in parts] == ["F32", "Q4_K", "Q5_0", "Q8_0"]


def test_gpt_oss_has_only_its_experts_in_mxfp4(output, tmp_path):
    path = tmp_path / "model.gguf"
    output("synth", "gpt-oss-20b", "MXFP4", path, "--tiny")
    types = types_of(output, path)
    assert {kind for name, kind in types.items() if name.endswith("_exps")} == {"MXFP4"}
    assert {kind for name, kind in types.items() if not name.endswith("_exps")} == {"Q8_0", "F32"}


def test_the_mtp_layer_follows_the_last(output, tmp_path):
    path = tmp_path / "model.gguf"
    output("synth", "bonsai-27b", "Q1_0", path, "--tiny", "--mtp")
    assert sum(name.startswith("blk.2.") for name in types_of(output, path)) == 15
    assert "qwen35.block_count = 3\n" in output("inspect", path)


def test_the_seed_alone_decides_the_bytes(output, tmp_path):
    def written(seed):
        output("synth", "bonsai-1.7b", "Q1_0", tmp_path / "model.gguf", "--layers", 1, "-s", seed)
        return (tmp_path / "model.gguf").read_bytes()

    assert written(1) == written(1) != written(2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("gpt Q8_0 x", "bonsai-8b"),
        ("bonsai-8b Q9_K x", "Q4_K_M"),
        ("bonsai-8b Q8_0", "a word is missing"),
        ("bonsai-8b Q8_0 x --mtp", "qwen3 has no MTP layer"),
    ],
)
def test_mistakes_name_the_choices(error, tmp_path, words, message):
    assert message in error("synth", *words.split(), cwd=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.full
def test_llama_cpp_runs_the_file(output, llama_cpp, tmp_path):
    path = tmp_path / "model.gguf"
    output("synth", "qwen3-0.6b", "Q4_0", path, "--layers", 1)
    command = [llama_cpp("llama-bench"), "-m", path, "-p", "0", "-n", "2", "-r", "1"]
    assert "tg2" in subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.mark.full
@pytest.mark.parametrize("shape", FAMILIES)
def test_llama_cpp_gets_sound_logits_from_each_architecture(output, llama_perplexity, text_file, tmp_path, shape):
    path = tmp_path / "model.gguf"
    output("synth", shape, "Q4_K_M", path, "--tiny", "--layers", 4, *(["--mtp"] if "3.5" in shape else []))
    log = llama_perplexity("-m", path, "-f", text_file, "-c", 128, "-b", 128, "--chunks", 1, "-t", 1)
    # Logits of unit spread put a random text about half a nat above a uniform guess at the 301 tokens.
    assert abs(math.log(float(re.search(r"PPL = (\S+)", log)[1]) / 301) - 0.5) < 0.45


@pytest.mark.full
def test_bonsai_27b_has_the_published_size(output, tmp_path):
    path = tmp_path / "model.gguf"
    output("synth", "bonsai-27b", "Q1_0", path, "--layers", 2)
    rows = re.findall(r"^(\S+) +(Q1_0|F32) +\[(.*?)\]", output("inspect", path, "--tensors"), re.M)
    path.unlink()
    copies, bits = {"blk.0.": 48, "blk.1.": 16}, {"Q1_0": 1.125, "F32": 32}
    sizes = [copies.get(name[:6], 1) * bits[kind] * math.prod(map(int, shape.split(","))) for name, kind, shape in rows]
    assert sum(sizes) / 8 == 3_792_459_776
