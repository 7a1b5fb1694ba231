"""Random weights for the cases, named and shaped as publishers store them."""

import numpy as np
from checkpoints import byte_tokenizer, safetensors


def feed_forward(prefix, width, hidden):
    shapes = {"gate": [hidden, width], "up": [hidden, width], "down": [width, hidden]}
    return {f"{prefix}.{name}_proj.weight": shape for name, shape in shapes.items()}


def attention(config, head, kv_heads, gates=1):
    width, queries = config["hidden_size"], config["num_attention_heads"] * head
    shapes = {"q_proj": [gates * queries, width], "o_proj": [width, queries]}
    shapes |= {f"{name}_proj": [kv_heads * head, width] for name in "kv"}
    if config["model_type"].startswith(("qwen", "gemma")):
        shapes |= {"q_norm": [head], "k_norm": [head]}
    return {f"self_attn.{name}.weight": shape for name, shape in shapes.items()}


def latent_attention(config):
    width, heads, rank = config["hidden_size"], config["num_attention_heads"], config["kv_lora_rank"]
    plain, rotated, value = config["qk_nope_head_dim"], config["qk_rope_head_dim"], config["v_head_dim"]
    shapes = {"kv_a_proj_with_mqa": [rank + rotated, width], "kv_a_layernorm": [rank], "o_proj": [width, heads * value]}
    shapes["kv_b_proj"] = [heads * (plain + value), rank]
    if low := config["q_lora_rank"]:
        shapes |= {"q_a_proj": [low, width], "q_a_layernorm": [low], "q_b_proj": [heads * (plain + rotated), low]}
    else:
        shapes["q_proj"] = [heads * (plain + rotated), width]
    return {f"self_attn.{name}.weight": shape for name, shape in shapes.items()}


def delta_net(config):
    width, size, heads = config["hidden_size"], config["linear_key_head_dim"], config["linear_num_value_heads"]
    values = heads * size
    channels = 2 * config["linear_num_key_heads"] * size + values
    inputs = {"qkv": channels, "z": values, "a": heads, "b": heads}
    if config["model_type"] == "qwen3_next":
        inputs = {"qkvz": channels + values, "ba": 2 * heads}
    shapes = {f"in_proj_{name}.weight": [rows, width] for name, rows in inputs.items()}
    shapes |= {"conv1d.weight": [channels, 1, 4], "A_log": [heads], "dt_bias": [heads], "norm.weight": [size]}
    return {f"linear_attn.{name}": shape for name, shape in (shapes | {"out_proj.weight": [width, values]}).items()}


def experts(prefix, config, fused):
    count = config.get("num_experts") or config["n_routed_experts"]
    width, hidden = config["hidden_size"], config["moe_intermediate_size"]
    if fused:
        return {f"{prefix}.gate_up_proj": [count, 2 * hidden, width], f"{prefix}.down_proj": [count, width, hidden]}
    return {name: shape for n in range(count) for name, shape in feed_forward(f"{prefix}.{n}", width, hidden).items()}


def gemma_layer(config, index):
    width, kind = config["hidden_size"], config["model_type"]
    full = kind != "gemma3_text" and config["layer_types"][index] == "full_attention"
    shared = index >= config["num_hidden_layers"] - config.get("num_kv_shared_layers", 0)
    alike = full and config.get("attention_k_eq_v")
    kv_heads = config["num_global_key_value_heads" if alike else "num_key_value_heads"]
    shapes = attention(config, config["global_head_dim" if full else "head_dim"], kv_heads)
    for name in ["v_proj", "k_proj", "k_norm"] if shared else ["v_proj"] if alike else []:
        del shapes[f"self_attn.{name}.weight"]
    shapes |= feed_forward("mlp", width, config["intermediate_size"] * (2 if shared else 1))
    norms = ["pre_feedforward_layernorm", "post_feedforward_layernorm"]
    if config.get("enable_moe_block"):
        count = config["num_experts"]
        shapes |= {"router.proj.weight": [count, width], "router.scale": [width], "router.per_expert_scale": [count]}
        shapes |= experts("experts", config, fused=True)
        norms += [f"{norms[0]}_2", f"{norms[1]}_1", f"{norms[1]}_2"]
    if each := config.get("hidden_size_per_layer_input"):
        shapes |= {"per_layer_input_gate.weight": [each, width], "per_layer_projection.weight": [width, each]}
        norms += ["post_per_layer_input_norm"]
    return (
        shapes
        | {f"{name}.weight": [width] for name in norms}
        | ({} if kind == "gemma3_text" else {"layer_scalar": [1]})
    )


def gpt_oss_layer(config):
    width, hidden, count = config["hidden_size"], config["intermediate_size"], config["num_local_experts"]
    shapes = attention(config, config["head_dim"], config["num_key_value_heads"]) | {
        "mlp.router.weight": [count, width]
    }
    shapes |= {name.replace("weight", "bias"): shape[:1] for name, shape in shapes.items()}
    for name, inputs, outputs in [("gate_up", width, 2 * hidden), ("down", hidden, width)]:
        shapes[f"mlp.experts.{name}_proj"] = [count, inputs, outputs]
        shapes[f"mlp.experts.{name}_proj_bias"] = [count, outputs]
    return shapes | {"self_attn.sinks": [config["num_attention_heads"]]}


def other_layer(config, index, fused):
    width, hybrid = config["hidden_size"], "linear_num_key_heads" in config
    if "kv_lora_rank" in config:
        shapes = latent_attention(config)
    elif hybrid and (index + 1) % config.get("full_attention_interval", 4):
        shapes = delta_net(config)
    else:
        shapes = attention(config, config["head_dim"], config["num_key_value_heads"], gates=2 if hybrid else 1)
    if "moe_intermediate_size" not in config or index < config.get("first_k_dense_replace", 0):
        return shapes | feed_forward("mlp", width, config["intermediate_size"])
    count = config.get("num_experts") or config["n_routed_experts"]
    shapes |= experts("mlp.experts", config, fused) | {"mlp.gate.weight": [count, width]}
    if hybrid:
        shapes |= feed_forward("mlp.shared_expert", width, config["shared_expert_intermediate_size"])
        shapes["mlp.shared_expert_gate.weight"] = [1, width]
    if "n_shared_experts" in config:
        shapes |= feed_forward(
            "mlp.shared_experts", width, config["moe_intermediate_size"] * config["n_shared_experts"]
        )
    return shapes | ({"mlp.gate.e_score_correction_bias": [count]} if config.get("scoring_func") == "sigmoid" else {})


def weights_of(case):
    config, stored = case.get("text_config", case), case.get("stored", [])
    width, layers, tokens = config["hidden_size"], config["num_hidden_layers"], config["vocab_size"]
    shapes = {"model.embed_tokens.weight": [tokens, width], "model.norm.weight": [width]}
    if not config.get("tie_word_embeddings", config["model_type"].startswith("gemma")):
        shapes["lm_head.weight"] = [tokens, width]
    if each := config.get("hidden_size_per_layer_input"):
        shapes["model.embed_tokens_per_layer.weight"] = [tokens, each * layers]
        shapes["model.per_layer_model_projection.weight"] = [each * layers, width]
        shapes["model.per_layer_projection_norm.weight"] = [each]
    for index in range(layers):
        layer = {"input_layernorm.weight": [width], "post_attention_layernorm.weight": [width]}
        if config["model_type"].startswith("gemma"):
            layer |= gemma_layer(config, index)
        else:
            layer |= (
                gpt_oss_layer(config)
                if config["model_type"] == "gpt_oss"
                else other_layer(config, index, "fused" in stored)
            )
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    if "mtp" in stored:
        shapes |= {f"mtp.layers.0.{name}": shape for name, shape in layer.items()} | {
            "mtp.fc.weight": [width, 2 * width]
        }
        shapes |= {f"mtp.{name}.weight": [width] for name in ["pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm"]}
    generator = np.random.default_rng(1)
    return {name: generator.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def files_of(case, weights):
    """A multimodal checkpoint gets its text model's prefix, and one tensor for images."""
    if "text_config" in case:
        inner = case["model_type"] not in ("gemma3", "mistral3")
        rename = (
            (lambda name: name.replace("model.", "model.language_model.", 1)) if inner else "language_model.{}".format
        )
        weights = {rename(name): array for name, array in weights.items()}
        weights["model.visual.patch.weight" if inner else "vision_tower.patch.weight"] = np.ones(4, np.float32)
    return {"config.json": case, "tokenizer.json": byte_tokenizer(), "model.safetensors": safetensors(weights)}
