#include "models/random_parts.h"

#include <algorithm>
#include <cmath>

namespace ochre::random_parts {

constexpr int taps = 4;

void attention(Outline& model, Attention features) {
  const ModelShape& shape = model.shape;
  const int query_heads = features.gated ? 2 * shape.heads : shape.heads;
  for (const std::string part : {"attn_q", "attn_k", "attn_v"}) {
    const int rows = (part == "attn_q" ? query_heads : shape.kv_heads) * shape.head_size;
    model.matrix(part, {shape.width, rows});
    if (features.biases) model.normal(part + ".bias", {rows}, 0, 0.2F);
    if (features.head_norms && part != "attn_v") model.norm(part + "_norm", shape.head_size);
  }
  model.matrix("attn_output", {shape.heads * shape.head_size, shape.width});
}

void latent_attention(Outline& model) {
  const ModelShape& shape = model.shape;
  const int rotated = shape.head_size / 2, key_size = shape.head_size + rotated;
  model.integer("rope.dimension_count", rotated);
  model.integer("attention.q_lora_rank", shape.query_rank);
  model.integer("attention.kv_lora_rank", shape.latent_rank);
  if (shape.query_rank > 0) {
    model.matrix("attn_q_a", {shape.width, shape.query_rank});
    model.norm("attn_q_a_norm", shape.query_rank);
    model.matrix("attn_q_b", {shape.query_rank, shape.heads * key_size});
  } else {
    model.matrix("attn_q", {shape.width, shape.heads * key_size});
  }
  model.matrix("attn_kv_a_mqa", {shape.width, shape.latent_rank + rotated});
  model.norm("attn_kv_a_norm", shape.latent_rank);
  if (shape.other_form) {
    model.integer("attention.head_count_kv", shape.heads);
    model.integer("attention.key_length", key_size);
    model.matrix("attn_kv_b", {shape.latent_rank, shape.heads * 2 * shape.head_size});
  } else {
    model.integer("attention.head_count_kv", 1);
    model.integer("attention.key_length", shape.latent_rank + rotated);
    model.integer("attention.value_length", shape.latent_rank);
    model.integer("attention.key_length_mla", key_size);
    model.integer("attention.value_length_mla", shape.head_size);
    model.matrix("attn_k_b", {shape.head_size, shape.latent_rank, shape.heads});
    model.matrix("attn_v_b", {shape.latent_rank, shape.head_size, shape.heads});
  }
  model.matrix("attn_output", {shape.heads * shape.head_size, shape.width});
}

void delta_net(Outline& model, bool joined) {
  const ModelShape& shape = model.shape;
  const int heads = shape.delta_value_heads, values = heads * shape.delta_head_size;
  const int channels = 2 * shape.delta_key_heads * shape.delta_head_size + values;
  if (joined && shape.other_form) {
    model.matrix("ssm_in", {shape.width, channels + values});
  } else {
    model.matrix("attn_qkv", {shape.width, channels});
    model.matrix("attn_gate", {shape.width, values});
  }
  if (joined) {
    model.matrix("ssm_ba", {shape.width, 2 * heads});
  } else {
    model.matrix("ssm_alpha", {shape.width, heads});
    model.matrix("ssm_beta", {shape.width, heads});
  }
  model.normal("ssm_conv1d.weight", {taps, channels}, 0, 0.5F);
  // The first head forgets within a token or two, and the last within some hundreds.
  model.floats("ssm_a", {heads},
               [heads](int head, float) { return -2 * std::exp(-6.0F * head / std::max(1, heads - 1)); });
  model.normal("ssm_dt.bias", {heads}, 0, 0.5F);
  model.norm("ssm_norm", shape.delta_head_size);
  model.matrix("ssm_out", {values, shape.width});
}

void feed_forward(Outline& model, int width, const std::string& suffix) {
  model.matrix("ffn_gate" + suffix, {model.shape.width, width});
  model.matrix("ffn_up" + suffix, {model.shape.width, width});
  model.matrix("ffn_down" + suffix, {width, model.shape.width});
}

void experts(Outline& model, bool joined) {
  const ModelShape& shape = model.shape;
  model.normal("ffn_gate_inp.weight", {shape.width, shape.experts}, 0, 1 / std::sqrt(shape.width));
  if (joined) {
    model.matrix("ffn_gate_up_exps", {shape.width, 2 * model.expert_width, shape.experts});
  } else {
    model.matrix("ffn_gate_exps", {shape.width, model.expert_width, shape.experts});
    model.matrix("ffn_up_exps", {shape.width, model.expert_width, shape.experts});
  }
  model.matrix("ffn_down_exps", {model.expert_width, shape.width, shape.experts});
  expert_keys(model);
}

void delta_keys(Outline& model) {
  const ModelShape& shape = model.shape;
  model.integer("ssm.conv_kernel", taps);
  model.integer("ssm.state_size", shape.delta_head_size);
  model.integer("ssm.group_count", shape.delta_key_heads);
  model.integer("ssm.time_step_rank", shape.delta_value_heads);
  model.integer("ssm.inner_size", shape.delta_value_heads * shape.delta_head_size);
}

void expert_keys(Outline& model) {
  model.integer("expert_count", model.shape.experts);
  model.integer("expert_used_count", model.shape.used_experts);
  model.integer("expert_feed_forward_length", model.expert_width);
}

void yarn(Outline& model) {
  model.set("rope.scaling.type", gguf::Value::text("yarn"));
  model.real("rope.scaling.factor", model.shape.rope_scale);
  model.integer("rope.scaling.original_context_length", model.shape.yarn_context);
}

}  // namespace ochre::random_parts
