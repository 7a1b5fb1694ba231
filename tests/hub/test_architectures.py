"""What `ochre convert` does to each architecture's tensors and settings."""

import numpy as np
import pytest
from cases import CASES, FULL, GEMMA3, SHORTER_YARN, SLIDING
from checkpoints import save
from layouts import files_of, weights_of

F32, Q8_0, MXFP4 = 0, 8, 39


@pytest.fixture
def converted(convert):
    """Gives the metadata without its prefix, and the checkpoint's and the GGUF's tensors of one layer."""

    def run(name, layer, **changes):
        case = CASES[name] | changes
        weights = weights_of(case)
        metadata, _, tensors = convert(files_of(case, weights))
        settings = {key.split(".", 1)[1]: value for key, value in metadata.items()}
        return settings, within(weights, f"model.layers.{layer}."), within(tensors, f"blk.{layer}.")

    return run


def within(tensors, prefix):
    return {name.removeprefix(prefix).removesuffix(".weight"): array for name, array in tensors.items()}


def assert_has(settings, expected):
    assert {key: settings.get(key) for key in expected} == pytest.approx(expected)


def assert_same(tensors, expected):
    for name, array in expected.items():
        np.testing.assert_allclose(tensors[name], array, rtol=1e-6, strict=True, err_msg=name)


@pytest.mark.parametrize("name", ["qwen3moe", "qwen35moe", "deepseek3", "gemma4-experts", "gpt-oss"])
def test_quantises_all_but_the_small_and_sensitive(convert, name):
    weights = weights_of(CASES[name])
    _, kinds, tensors = convert(files_of(CASES[name], weights), "q8_0")
    for tensor, array in tensors.items():
        exact = array.ndim == 1 or any(word in tensor for word in ["bias", "gate_inp", "conv1d"])
        assert kinds[tensor] == (F32 if exact else Q8_0), tensor
    kept = sum(array.size for tensor, array in tensors.items() if tensor != "rope_freqs.weight")
    assert kept == sum(array.size for array in weights.values())


def test_qwen35_deals_out_its_value_heads(converted):
    def dealt(array, skip=0):
        heads = array[skip:].reshape(6, -1)[[0, 3, 1, 4, 2, 5]]
        return np.concatenate([array[:skip], heads.reshape(array[skip:].shape)])

    settings, source, tensors = converted("qwen35", 1)
    expected = {
        "attn_qkv": dealt(source["linear_attn.in_proj_qkv"], 128),
        "attn_gate": dealt(source["linear_attn.in_proj_z"]),
        "ssm_alpha": dealt(source["linear_attn.in_proj_a"]),
        "ssm_beta": dealt(source["linear_attn.in_proj_b"]),
        "ssm_conv1d": dealt(source["linear_attn.conv1d"][:, 0], 128),
        "ssm_a": dealt(-np.exp(source["linear_attn.A_log"])),
        "ssm_dt.bias": dealt(source["linear_attn.dt_bias"]),
        "ssm_out": dealt(source["linear_attn.out_proj"].T).T,
        "ssm_norm": source["linear_attn.norm"],
        "post_attention_norm": source["post_attention_layernorm"] + 1,
    }
    assert_same(tensors, expected)
    assert_has(settings, {"ssm.group_count": 2, "ssm.time_step_rank": 6, "rope.dimension_count": 16, "block_count": 4})
    assert settings["rope.dimension_sections"] == [3, 3, 2, 0]


def test_the_mtp_layer_follows_the_last(converted):
    settings, source, tensors = converted("qwen35-mtp", 4)
    assert_has(settings, {"block_count": 5, "nextn_predict_layers": 1, "full_attention_interval": 2})
    expected = {
        "nextn.eh_proj": source["mtp.fc"],
        "nextn.enorm": source["mtp.pre_fc_norm_embedding"] + 1,
        "nextn.hnorm": source["mtp.pre_fc_norm_hidden"] + 1,
        "nextn.shared_head_norm": source["mtp.norm"] + 1,
        "attn_q": source["mtp.layers.0.self_attn.q_proj"],
    }
    assert_same(tensors, expected)


def test_qwen3next_sorts_its_one_projection(converted):
    _, source, tensors = converted("qwen3next", 0)
    parts = np.split(source["linear_attn.in_proj_qkvz"].reshape(2, -1, 128), [32, 64, 160], axis=1)
    *inputs, gates = (part.reshape(-1, 128) for part in parts)
    assert_same(
        tensors, {"attn_qkv": np.concatenate(inputs), "attn_gate": gates, "ssm_out": source["linear_attn.out_proj"]}
    )


def test_stacks_single_experts_and_splits_fused_ones(converted):
    # At this width one piece of work spans the end of an expert, and a stack needs several.
    _, source, tensors = converted("qwen3moe", 1, moe_intermediate_size=608)
    for part in ["gate", "up", "down"]:
        assert_same(tensors, {f"ffn_{part}_exps": np.stack([source[f"mlp.experts.{n}.{part}_proj"] for n in range(8)])})
    _, source, tensors = converted("qwen3moe", 1, moe_intermediate_size=608, stored=["fused"])
    gate, up = np.split(source["mlp.experts.gate_up_proj"], 2, axis=1)
    assert_same(tensors, {"ffn_gate_exps": gate, "ffn_up_exps": up, "ffn_down_exps": source["mlp.experts.down_proj"]})


@pytest.mark.parametrize(
    ("name", "query_rank", "gating", "groups", "multiplier"),
    [("deepseek2-lite", 0, 1, 1, 0.0707), ("deepseek3", 64, 2, 4, 0.1)],
)
def test_deepseek_splits_keys_from_values(converted, name, query_rank, gating, groups, multiplier):
    settings, source, tensors = converted(name, 1)
    keys, values = np.split(source["self_attn.kv_b_proj"].reshape(4, 96, 96), [32], axis=1)
    assert_same(tensors, {"attn_k_b": keys.swapaxes(1, 2), "attn_v_b": values})
    assert_has(
        settings, {"attention.q_lora_rank": query_rank, "attention.key_length": 112, "attention.head_count_kv": 1}
    )
    assert_has(settings, {"expert_gating_func": gating, "expert_group_count": groups, "attention.key_length_mla": 48})
    assert_has(settings, {"rope.scaling.yarn_log_multiplier": multiplier, "rope.scaling.attn_factor": None})


def test_deepseek_drops_its_mtp_layer_and_no_other(refusal, convert):
    case = CASES["deepseek3"]
    weights = weights_of(case | {"num_hidden_layers": 4})
    assert "no part of the architecture" in refusal(files_of(case, weights))
    _, _, tensors = convert(files_of(case, weights | {"model.layers.3.eh_proj.weight": np.ones((128, 256), "f4")}))
    assert not any(name.startswith("blk.3.") for name in tensors)


def test_gemma3_keeps_an_unusual_scale_in_its_query_norm(converted):
    settings, source, tensors = converted("gemma3", 0)
    assert_same(
        tensors, {"attn_q_norm": source["self_attn.q_norm"] + 1, "ffn_norm": source["pre_feedforward_layernorm"] + 1}
    )
    assert_has(settings, {"rope.freq_base": 1e5, "rope.freq_base_swa": 1e3, "attention.sliding_window_pattern": None})
    settings, source, tensors = converted("gemma3-pattern", 0, query_pre_attn_scalar=16)
    assert_same(tensors, {"attn_q_norm": 2 * (source["self_attn.q_norm"] + 1)})
    assert_has(settings, {"attention.sliding_window_pattern": 3, "final_logit_softcapping": 4})


def test_gemma4_describes_each_layer(converted):
    settings, source, tensors = converted("gemma4-experts", 2)
    assert settings["attention.head_count_kv"] == [2, 2, 1]
    assert settings["attention.sliding_window_pattern"] == [True, True, False]
    assert_has(settings, {"attention.key_length": 64, "attention.key_length_swa": 32, "rope.dimension_count": 64})
    assert "attn_v" not in tensors
    assert_same(
        tensors, {"ffn_gate_up_exps": source["experts.gate_up_proj"], "attn_q_norm": source["self_attn.q_norm"]}
    )
    assert_same(tensors, {"rope_freqs": np.array([1] * 8 + [1e30] * 24, "f4")})

    settings, source, tensors = converted("gemma4-edge", 4)
    assert settings["feed_forward_length"] == [96] * 4 + [192] * 2
    assert_has(settings, {"attention.shared_kv_layers": 2, "embedding_length_per_layer_input": 32})
    assert "attn_k" not in tensors
    assert_same(tensors, {"per_layer_token_embd": source["model.embed_tokens_per_layer"]})


def test_gpt_oss_separates_and_transposes_its_experts(converted):
    _, source, tensors = converted("gpt-oss", 1)
    both, bias = source["mlp.experts.gate_up_proj"].swapaxes(1, 2), source["mlp.experts.gate_up_proj_bias"]
    assert_same(
        tensors, {"ffn_gate_exps": both[:, ::2], "ffn_up_exps": both[:, 1::2], "ffn_up_exps.bias": bias[:, 1::2]}
    )
    assert_same(tensors, {"ffn_down_exps": source["mlp.experts.down_proj"].swapaxes(1, 2)})


def test_gpt_oss_keeps_every_bit_of_mxfp4(convert, refusal):
    case = CASES["gpt-oss"] | {"quantization_config": {"quant_method": "mxfp4"}}
    weights, generator = weights_of(case), np.random.default_rng(1)
    for name in [name for name in weights if name.endswith("_proj")]:
        count, inputs, outputs = weights.pop(name).shape
        weights[f"{name}_blocks"] = generator.integers(256, size=(count, outputs, inputs // 32, 16), dtype="u1")
        weights[f"{name}_scales"] = generator.integers(255, size=(count, outputs, inputs // 32), dtype="u1")
    name = "model.layers.1.mlp.experts.gate_up_proj"
    scales, blocks = weights[f"{name}_scales"], weights[f"{name}_blocks"][:, 1::2]
    assert "damaged" in refusal(files_of(case, weights | {f"{name}_scales": np.full_like(scales, 255)}))

    _, kinds, tensors = convert(files_of(case, weights), "q4_0")
    stored = tensors["blk.1.ffn_up_exps.weight"]
    assert kinds["blk.1.ffn_up_exps.weight"] == MXFP4
    assert np.array_equal(stored[..., 0], scales[:, 1::2])
    codes = np.concatenate([stored[..., 1:] & 15, stored[..., 1:] >> 4], axis=-1)
    assert np.array_equal(codes[..., ::2] | codes[..., 1::2] << 4, blocks)


def test_ministral_has_a_temperature_and_llamas_order(converted):
    settings, source, tensors = converted("ministral3", 0)
    assert_has(settings, {"attention.temperature_scale": 0.3, "rope.scaling.yarn_log_multiplier": 1})
    assert_has(settings, {"architecture": "mistral3", "rope.scaling.attn_factor": None})
    assert_same(tensors, {"attn_k": source["self_attn.k_proj"].reshape(2, 2, 16, 128).swapaxes(1, 2).reshape(64, 128)})
    assert "output" in converted("mistral3", 0, tie_word_embeddings=True)[2]


def test_says_that_it_leaves_out_images(ochre, tmp_path):
    folder = save(files_of(CASES["gemma3"], weights_of(GEMMA3)), tmp_path / "tiny")
    result = ochre("convert", folder, tmp_path / "out.gguf")
    assert result.returncode == 0
    assert "text only" in result.stderr


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("deepseek3", {"quantization_config": {"quant_method": "fp8"}}, "with fp8; use the model's BF16 release"),
        ("qwen3moe", {"quantization_config": {"quant_method": "mxfp4"}}, "already quantised"),
        ("qwen3moe", {"norm_topk_prob": False}, "'norm_topk_prob' is supported only if it is true"),
        ("qwen3moe", {"mlp_only_layers": [0]}, "'mlp_only_layers'"),
        ("qwen3moe", {"num_experts_per_tok": 9}, "between 1 and 8"),
        ("qwen35", {"linear_value_head_dim": 64}, "equal to linear_key_head_dim"),
        ("qwen35", {"linear_num_value_heads": 5}, "a multiple of the key heads"),
        ("qwen35", {"layer_types": [FULL] + ["linear_attention"] * 3}, "even intervals"),
        ("qwen35", {"layer_types": [FULL]}, "one name for each layer"),
        ("deepseek3", {"rope_interleave": False}, "'rope_interleave'"),
        ("deepseek3", {"rope_scaling": SHORTER_YARN}, "equal to mscale_all_dim"),
        ("deepseek3", {"n_group": 3}, "a divisor of n_routed_experts"),
        ("gemma3-pattern", {"attn_logit_softcapping": 50}, "'attn_logit_softcapping'"),
        ("gemma4", {"use_bidirectional_attention": "all"}, "off for text"),
        ("gemma4", {"num_kv_shared_layers": 1}, "'num_kv_shared_layers'"),
        ("gpt-oss", {"layer_types": [SLIDING, SLIDING]}, "by turns"),
        ("gpt-oss", {"swiglu_limit": 10}, "'swiglu_limit'"),
        ("gpt-oss", {"rope_scaling": SHORTER_YARN}, "truncate"),
    ],
)
def test_refuses_what_gguf_cannot_state(refusal, name, changes, words):
    assert words in refusal({"config.json": CASES[name] | changes})
