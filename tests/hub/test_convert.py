"""`ochre convert` on tiny checkpoints with random weights."""

import json
import math
import re
import struct

import numpy as np
import pytest
from checkpoints import BYTE_LEVEL, CONFIG, checkpoint, random_weights, safetensors, save


def interleave_halves(array):
    return array.reshape(-1, 2, 8, *array.shape[1:]).swapaxes(1, 2).reshape(array.shape)


@pytest.mark.parametrize("model_type", ["llama", "mistral", "qwen2", "qwen3"])
def test_names_tensors_and_reorders_rows_for_llama_alone(convert, model_type):
    files = checkpoint(shards=3, model_type=model_type, attention_bias=True)
    weights = random_weights(files["config.json"])
    metadata, _, tensors = convert(files)
    architecture = "llama" if model_type == "mistral" else model_type
    assert metadata["general.architecture"] == architecture
    assert metadata[f"{architecture}.attention.head_count_kv"] == 2
    assert metadata[f"{architecture}.rope.freq_base"] == 50000
    assert len(tensors) == len(weights)
    for name in ["q", "k", "v"]:
        for part in ["weight", "bias"]:
            source = weights[f"model.layers.1.self_attn.{name}_proj.{part}"]
            expected = interleave_halves(source) if architecture == "llama" and name != "v" else source
            assert np.array_equal(tensors[f"blk.1.attn_{name}.{part}"], expected)
    assert np.array_equal(tensors["output.weight"], weights["lm_head.weight"])
    assert np.array_equal(tensors["blk.0.ffn_norm.weight"], weights["model.layers.0.post_attention_layernorm.weight"])


def test_streams_tensors_larger_than_one_piece(convert):
    files = checkpoint(hidden_size=608, num_attention_heads=64, vocab_size=2001, tie_word_embeddings=True)
    weights = random_weights(files["config.json"])
    _, _, tensors = convert(files)
    assert "output.weight" not in tensors
    assert np.array_equal(tensors["token_embd.weight"], weights["model.embed_tokens.weight"])
    queries = weights["model.layers.0.self_attn.q_proj.weight"]
    assert np.array_equal(tensors["blk.0.attn_q.weight"], interleave_halves(queries))


@pytest.mark.parametrize(("kind", "number", "error"), [("f16", 1, 2e-3), ("BF16", 30, 2e-2), ("q8_0", 8, 2e-2)])
def test_rounds_matrices_and_keeps_vectors(convert, kind, number, error):
    weights = random_weights(CONFIG)
    _, kinds, tensors = convert(checkpoint(), kind)
    assert kinds["blk.0.ffn_up.weight"] == number
    assert 0 < np.abs(tensors["blk.0.ffn_up.weight"] - weights["model.layers.0.mlp.up_proj.weight"]).max() < error
    assert np.array_equal(tensors["output_norm.weight"], weights["model.norm.weight"])


def test_reads_half_precision_sources(convert):
    weights = random_weights(CONFIG)
    half = weights["lm_head.weight"].astype(np.float16)
    upper = (weights["model.norm.weight"].view(np.uint32) >> 16).astype(np.uint16)
    stored = safetensors(weights | {"lm_head.weight": half, "model.norm.weight": upper})
    _, _, tensors = convert(checkpoint() | {"model.safetensors": stored})
    assert np.array_equal(tensors["output.weight"], half)
    assert np.array_equal(tensors["output_norm.weight"].view(np.uint32), upper.astype(np.uint32) << 16)


def test_rows_that_are_not_whole_blocks_become_f16(convert):
    _, kinds, _ = convert(checkpoint(intermediate_size=40), "q4_0")
    assert (kinds["blk.0.ffn_up.weight"], kinds["blk.0.ffn_down.weight"]) == (2, 1)


def test_llama3_scaling_becomes_divisors(convert):
    scaling = {"rope_type": "llama3", "factor": 8, "original_max_position_embeddings": 256}
    _, _, tensors = convert(checkpoint(rope_scaling=scaling | {"low_freq_factor": 1, "high_freq_factor": 4}))
    blend = (256 / (2 * math.pi * 50000 ** (2 / 8)) - 1) / 3
    assert tensors["rope_freqs.weight"] == pytest.approx([1, 1, 1 / ((1 - blend) / 8 + blend), 8, 8, 8, 8, 8])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"rope_scaling": {"type": "linear", "factor": 2}}, {"rope.scaling.type": "linear", "rope.scaling.factor": 2}),
        (
            {"rope_parameters": {"rope_type": "yarn", "factor": 4, "rope_theta": 1e6, "attention_factor": 1}},
            {
                "rope.freq_base": 1e6,
                "rope.scaling.original_context_length": 512,
                "rope.scaling.attn_factor": pytest.approx(1 / 1.138629),
            },
        ),
        ({"model_type": "mistral", "sliding_window": 128}, {"context_length": 128}),
        ({"model_type": "mistral", "sliding_window": None}, {"context_length": 512}),
    ],
)
def test_describes_positions(convert, changes, expected):
    metadata, _, _ = convert(checkpoint(**changes))
    assert {key: metadata[f"llama.{key}"] for key in expected} == expected


def test_describes_a_byte_level_tokenizer(convert, tokenize):
    files = checkpoint()
    files["generation_config.json"] = {"eos_token_id": [259, 260], "temperature": 0.5, "top_k": 20}
    start = {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<bos>"}}, {"Sequence": {"id": "A"}}]}
    files["tokenizer.json"]["post_processor"] = {"type": "Sequence", "processors": [BYTE_LEVEL, start]}
    metadata, _, _ = convert(files)
    assert metadata["tokenizer.ggml.pre"] == "gpt-2"
    assert metadata["tokenizer.ggml.tokens"][260:] == ["<think>", "[PAD261]", "[PAD262]", "[PAD263]"]
    assert metadata["tokenizer.ggml.token_type"][257:262] == [1, 3, 3, 4, 5]
    assert [metadata[f"tokenizer.ggml.{role}_token_id"] for role in ["bos", "eos", "eot"]] == [258, 259, 260]
    assert (metadata["general.sampling.temp"], metadata["general.sampling.top_k"]) == (0.5, 20)
    assert tokenize("abc ab<|stop|>") == [258, 257, 32, 256, 259]


@pytest.mark.parametrize(("numbers", "name"), [(r"\p{N}", "qwen2"), (r"\p{N}{1,3}", "llama-bpe")])
def test_recognises_a_pretokenizer_by_its_pattern(convert, numbers, name):
    words = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+"
    pattern = "|".join([words, numbers, r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"])
    steps = [{"type": "Split", "pattern": {"Regex": pattern}}, BYTE_LEVEL | {"use_regex": False}]
    files = checkpoint()
    files["tokenizer.json"]["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
    files["tokenizer.json"]["model"]["ignore_merges"] = name == "llama-bpe"
    assert convert(files)[0]["tokenizer.ggml.pre"] == name


@pytest.mark.parametrize(
    ("ending", "numbers", "name"),
    [("", r"\p{N}", "tekken"), ("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", r"\p{N}{1,3}", "gpt-4o")],
)
def test_recognises_a_pretokenizer_that_cuts_at_capitals(convert, ending, numbers, name):
    upper, lower = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
    words = f"{upper}*{lower}+{ending}|{upper}+{lower}*{ending}"
    pattern = "|".join([words, numbers, r" ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"])
    steps = [{"type": "Split", "pattern": {"Regex": pattern}}, BYTE_LEVEL | {"use_regex": False}]
    files = checkpoint()
    files["tokenizer.json"]["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
    assert convert(files)[0]["tokenizer.ggml.pre"] == name


PIECES = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "ab", "▁a", "▁", "a", "b"]


def test_scores_sentencepiece_by_its_merges(convert, tokenize):
    model = {"byte_fallback": True, "vocab": {text: i for i, text in enumerate(PIECES)}, "merges": ["▁ a", "a b"]}
    files = checkpoint()
    files["tokenizer.json"] = {"model": model, "pre_tokenizer": {"type": "Metaspace", "prepend_scheme": "first"}}
    files["tokenizer_config.json"] = {"add_bos_token": True, "bos_token": "<s>"}
    assert convert(files)[0]["tokenizer.ggml.model"] == "llama"
    assert tokenize("abz") == [1, 260, 263, 3 + ord("z")]


def test_reads_a_sentencepiece_model(convert, tokenize):
    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    kinds = [2, 3, 3, *[6] * 256, *[1] * 5]
    files = checkpoint()
    del files["tokenizer.json"]
    files["tokenizer.model"] = field(2, b"\x18\x02") + b"".join(
        field(1, field(1, text.encode()) + struct.pack("<BfBB", 0x15, -i, 0x18, kinds[i]))
        for i, text in enumerate(PIECES)
    )
    metadata, _, _ = convert(files | {"added_tokens.json": {"▁x": 263, "no row": 264}})
    assert metadata["tokenizer.ggml.token_type"] == [*kinds[:-1], 4]
    assert metadata["tokenizer.ggml.tokens"][-1] == " x"
    assert tokenize("ab</s>") == [1, 261, 259, 2]


def test_finds_the_chat_template(convert):
    files = checkpoint()
    assert convert(files)[0]["tokenizer.chat_template"] == "T"
    variants = [{"name": "tool_use", "template": "U"}, {"name": "default", "template": "D"}]
    files["tokenizer_config.json"] = b"\xef\xbb\xbf" + json.dumps({"chat_template": variants}).encode()
    assert convert(files)[0]["tokenizer.chat_template"] == "D"
    assert convert(files | {"chat_template.jinja": b"\xef\xbb\xbfJ\r\nK"})[0]["tokenizer.chat_template"] == "J\nK"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "gemma"}, "architecture 'gemma'"),
        ({"quantization_config": {"bits": 4}}, "already quantised"),
        ({"hidden_act": "gelu"}, "activation 'gelu'"),
        ({"hidden_size": "wide"}, "'hidden_size' should be a number"),
        ({"num_attention_heads": 0}, "'num_attention_heads' should be between"),
        ({"vocab_size": 2**40}, "'vocab_size' should be between"),
        ({"intermediate_size": 128}, "config.json implies [64, 128]"),
        ({"num_hidden_layers": 3}, "'model.layers.2.input_layernorm.weight' is missing"),
        ({"num_hidden_layers": 1}, "no part of the architecture"),
        ({"rope_scaling": {"type": "longrope"}}, "scaling 'longrope'"),
        ({"rope_scaling": {"type": "yarn", "factor": 4, "beta_fast": 16}}, "beta_fast"),
    ],
)
def test_refuses_a_bad_configuration(refusal, changes, words):
    assert words in refusal(checkpoint() | {"config.json": CONFIG | changes})


def with_output(array):
    return safetensors(random_weights(CONFIG) | {"lm_head.weight": array})


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("model.safetensors", checkpoint()["model.safetensors"][:-1], "truncated"),
        ("model.safetensors", b"version 1 of a pointer file", "not a safetensors file"),
        ("model.safetensors", with_output(np.zeros((264, 64), np.int8)), "not F32, F16 or BF16"),
        ("model.safetensors", with_output(np.full((264, 64), np.nan, np.float32)), "damaged"),
        ("model.safetensors", with_output(np.full((264, 64), 1e5, np.float32)), "convert to bf16"),
        ("config.json", b"{", "not valid JSON"),
        ("config.json", b"[" * 100000 + b"]" * 100000, "should be an object"),
        ("tokenizer.json", {"pre_tokenizer": BYTE_LEVEL | {"add_prefix_space": True}}, "pre-tokenizer"),
        ("tokenizer.json", {"model": {"type": "Unigram"}}, "only BPE"),
        ("tokenizer.json", {"model": {"vocab": {"a": 264}}}, "below the model's vocab_size"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refuses_a_bad_file(refusal, name, content, words):
    message = refusal(checkpoint() | {name: content})
    assert name in message
    assert words in message


def test_refuses_a_shard_outside_the_folder(refusal):
    index = {"weight_map": {"lm_head.weight": "../other.safetensors"}}
    assert "in the same folder" in refusal(checkpoint(shards=2) | {"model.safetensors.index.json": index})


def test_refuses_a_type_that_it_cannot_write(refusal):
    assert "Q8_0" in refusal(checkpoint(), "q4_k_m")


def test_does_not_overwrite_its_input(ochre, tmp_path):
    weights = save(checkpoint(), tmp_path) / "model.safetensors"
    assert ochre("convert", str(tmp_path), str(weights)).returncode == 1
    assert weights.read_bytes() == checkpoint()["model.safetensors"]


@pytest.mark.full
@pytest.mark.parametrize(("model_type", "kind"), [("llama", "f16"), ("qwen2", "bf16"), ("qwen3", "q8_0")])
def test_llama_cpp_runs_the_result(ochre, llama_perplexity, convert, tmp_path, model_type, kind):
    files = checkpoint(model_type=model_type)
    weights = random_weights(files["config.json"])
    convert(files | {"model.safetensors": safetensors({name: array / 4 for name, array in weights.items()})}, kind)
    (tmp_path / "text").write_text(" ".join(f"abc {n * n}" for n in range(100)))
    flags = ["-m", tmp_path / "out.gguf", "-f", tmp_path / "text", "-c", "256", "-t", "1", "-ngl", "0"]
    # Some builds of llama.cpp round activations, as the CPU does, and others keep them, as the reference does.
    results = [llama_perplexity(*flags), *(ochre("perplexity", *flags, "-dev", d).stderr for d in ("cpu", "reference"))]
    estimates = [re.search(r"Final estimate: PPL = (\S+)", text) for text in results]
    assert all(estimates), results
    assert float(estimates[0][1]) in [pytest.approx(float(ours[1]), rel=0.005) for ours in estimates[1:]]
