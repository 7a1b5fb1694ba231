"""Small configurations of every architecture, as their publishers write config.json."""

from checkpoints import CONFIG

PLAIN = CONFIG | {"head_dim": 32, "hidden_size": 128}
BASE = {key: value for key, value in PLAIN.items() if key not in ("rope_theta", "tie_word_embeddings")}
SHORT = {"original_max_position_embeddings": 128}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0} | SHORT
YARN = {"rope_type": "yarn", "factor": 4.0} | SHORT
SHORTER_YARN = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 64}
SLIDING, FULL = "sliding_attention", "full_attention"

EXPERTS = {"num_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 64, "norm_topk_prob": True}
SHARED = EXPERTS | {"shared_expert_intermediate_size": 32}
HYBRID = BASE | {
    "num_hidden_layers": 4,
    "head_dim": 64,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "linear_conv_kernel_dim": 4,
}
SECTIONS = {"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": 0.25, "mrope_section": [3, 3, 2]}
QWEN35 = HYBRID | {"model_type": "qwen3_5_text", "rope_parameters": SECTIONS}
WIDE_DELTA = {"linear_key_head_dim": 128, "linear_value_head_dim": 128, "linear_num_value_heads": 4}

DEEPSEEK = {key: value for key, value in BASE.items() if key != "head_dim"} | {
    "num_hidden_layers": 3,
    "num_key_value_heads": 4,
    "rms_norm_eps": 1e-6,
    "kv_lora_rank": 96,
    "qk_nope_head_dim": 32,
    "qk_rope_head_dim": 16,
    "v_head_dim": 64,
    "first_k_dense_replace": 1,
    "n_routed_experts": 16,
    "num_experts_per_tok": 4,
    "moe_intermediate_size": 32,
}
GROUPS = {"n_group": 4, "topk_group": 2, "q_lora_rank": 64, "routed_scaling_factor": 2.5}
DEEPSEEK2 = DEEPSEEK | {
    "model_type": "deepseek_v2",
    "q_lora_rank": None,
    "n_shared_experts": 2,
    "rope_scaling": SHORTER_YARN | {"mscale": 0.707, "mscale_all_dim": 0.707},
}
DEEPSEEK3 = DEEPSEEK | {
    "model_type": "deepseek_v3",
    "n_shared_experts": 1,
    "norm_topk_prob": True,
    "scoring_func": "sigmoid",
    "rope_scaling": SHORTER_YARN | {"mscale": 1.0, "mscale_all_dim": 1.0},
}

GEMMA3 = BASE | {
    "model_type": "gemma3_text",
    "num_hidden_layers": 6,
    "head_dim": 64,
    "query_pre_attn_scalar": 64,
    "sliding_window": 24,
    "rope_theta": 1e5,
    "rope_local_base_freq": 1e3,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}
GEMMA4 = BASE | {
    "model_type": "gemma4_text",
    "num_hidden_layers": 3,
    "layer_types": [SLIDING, SLIDING, FULL],
    "global_head_dim": 64,
    "sliding_window": 24,
    "final_logit_softcapping": 4.0,
    "hidden_size_per_layer_input": 0,
    "vocab_size_per_layer_input": BASE["vocab_size"],
    "rope_parameters": {
        SLIDING: {"rope_type": "default", "rope_theta": 1e3},
        FULL: {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e5},
    },
}
KEYS_AS_VALUES = {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
GEMMA4_EXPERTS = {"enable_moe_block": True, "num_experts": 8, "top_k_experts": 3, "moe_intermediate_size": 32}
GEMMA4_EDGE = {
    "num_hidden_layers": 6,
    "layer_types": [SLIDING, FULL, SLIDING, FULL, SLIDING, FULL],
    "hidden_size_per_layer_input": 32,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
}

# With this base YaRN's ramp ends on a whole pair, so it does not matter whether its ends are rounded.
GPT_OSS = BASE | {
    "model_type": "gpt_oss",
    "head_dim": 64,
    "num_local_experts": 8,
    "num_experts_per_tok": 3,
    "sliding_window": 24,
    "rope_theta": 237800.0,
    "rope_scaling": SHORTER_YARN | {"truncate": False},
}
TEMPERED = {"rope_theta": 1e5, "mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.3}
MINISTRAL = BASE | {"model_type": "ministral3", "rope_parameters": SHORTER_YARN | TEMPERED}

EYES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 28}
QWEN_EYES = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 128}


def multimodal(model_type, text, vision):
    return {"model_type": model_type, "text_config": text, "vision_config": vision}


# The key "stored" is not part of a configuration. It lists how the checkpoint departs from transformers' usual one.
CASES = {
    "llama3": PLAIN | {"rope_scaling": LLAMA3},
    "llama-linear": PLAIN
    | {"rope_scaling": {"rope_type": "linear", "factor": 4.0}, "attention_bias": True, "mlp_bias": True},
    "mistral": PLAIN | {"model_type": "mistral", "sliding_window": 256},
    "mixtral": PLAIN | {"model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2},
    "qwen2": PLAIN | {"model_type": "qwen2", "tie_word_embeddings": True},
    "qwen3-yarn": PLAIN | {"model_type": "qwen3", "rope_scaling": YARN},
    "qwen3-gain": PLAIN | {"model_type": "qwen3", "rope_scaling": YARN | {"attention_factor": 1.5}},
    "qwen3moe": PLAIN | EXPERTS | {"model_type": "qwen3_moe"},
    "qwen35": QWEN35 | {"tie_word_embeddings": True},
    "qwen35-mtp": multimodal("qwen3_5", QWEN35 | WIDE_DELTA | {"full_attention_interval": 2}, QWEN_EYES)
    | {"stored": ["mtp"]},
    "qwen35moe": multimodal("qwen3_5_moe", QWEN35 | SHARED | {"model_type": "qwen3_5_moe_text"}, QWEN_EYES)
    | {"stored": ["fused", "mtp"]},
    "qwen3next": HYBRID | SHARED | {"model_type": "qwen3_next", "rope_theta": 1e4, "stored": ["mtp"]},
    "deepseek2-lite": DEEPSEEK2,
    "deepseek2-groups": DEEPSEEK2 | GROUPS | {"topk_method": "group_limited_greedy"},
    "deepseek3": DEEPSEEK3 | GROUPS,
    "gemma3": multimodal("gemma3", GEMMA3, EYES | {"patch_size": 14}) | {"mm_tokens_per_image": 4},
    "gemma3-pattern": GEMMA3
    | {"num_hidden_layers": 4, "sliding_window_pattern": 3, "query_pre_attn_scalar": 24}
    | {"final_logit_softcapping": 4.0},
    "gemma4": GEMMA4 | KEYS_AS_VALUES,
    "gemma4-unified": GEMMA4 | KEYS_AS_VALUES | {"model_type": "gemma4_unified_text"},
    "gemma4-experts": GEMMA4 | KEYS_AS_VALUES | GEMMA4_EXPERTS,
    "gemma4-edge": multimodal("gemma4", GEMMA4 | GEMMA4_EDGE, EYES | {"position_embedding_size": 16}),
    "gpt-oss": GPT_OSS,
    "gpt-oss-mxfp4": GPT_OSS | {"stored": ["mxfp4"]},
    "gpt-oss-ramp": GPT_OSS | {"rope_theta": 150000.0},
    "ministral3": MINISTRAL,
    "mistral3": multimodal("mistral3", PLAIN | {"model_type": "mistral", "sliding_window": None}, EYES)
    | {"tie_word_embeddings": False},
}

# What llama.cpp's converter is given: a case, and how its checkpoint or its command departs from the default.
VARIANTS = {
    "default": [
        *("llama3", "mixtral", "qwen2", "qwen3-yarn", "qwen3moe", "qwen35", "qwen35-mtp", "qwen35moe", "qwen3next"),
        *("deepseek2-lite", "deepseek3", "gemma3", "gemma4-experts", "gemma4-edge", "gpt-oss-mxfp4", "ministral3"),
    ],
    "fused": ["llama-linear", "mixtral", "qwen2", "qwen3moe", "qwen35moe", "qwen3next", "gemma3", "gemma4-edge"],
    "rotated": ["qwen3moe", "qwen35"],
    "rotated-fused": ["qwen3moe", "qwen35"],
    "fp8": ["llama3", "qwen3moe", "qwen35"],
    "fp8-channel": ["llama3"],
}
CONVERSIONS = {f"{name}-{variant}": (CASES[name], variant) for variant, names in VARIANTS.items() for name in names}
