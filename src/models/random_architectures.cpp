// What each architecture's GGUF holds between the embedding and the output norm.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "models/random_outline.h"
#include "models/random_parts.h"

namespace ochre {
namespace {

using gguf::Value;
using namespace random_parts;

bool is_full(const ModelShape& shape, int layer) {
  return (layer + 1) % shape.interval == 0;
}

void plain(Outline& model) {
  const ModelShape& shape = model.shape;
  model.each_layer(0, shape.layers, [&](int) {
    model.norm("attn_norm", shape.width);
    attention(model, {.biases = shape.architecture == "qwen2", .head_norms = shape.architecture.starts_with("qwen3")});
    model.norm("ffn_norm", shape.width);
    shape.architecture == "qwen3moe" ? experts(model, false) : feed_forward(model, shape.feed_forward);
  });
}

void mistral3(Outline& model) {
  plain(model);
  yarn(model);
  model.real("rope.scaling.yarn_beta_fast", 32);
  model.real("rope.scaling.yarn_beta_slow", 1);
  model.real("rope.scaling.yarn_log_multiplier", 1);
  model.real("attention.temperature_scale", 0.1F);
}

void hybrid(Outline& model) {
  const ModelShape& shape = model.shape;
  const bool next = shape.architecture == "qwen3next";
  const int pairs = shape.head_size / 8, shared_width = shape.shared_experts * model.expert_width;
  delta_keys(model);
  model.integer("full_attention_interval", shape.interval);
  model.integer("rope.dimension_count", 2 * pairs);
  if (!next) model.set("rope.dimension_sections", Value::i32s({(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0}));
  if (shape.mtp) model.integer("nextn_predict_layers", 1);
  model.each_layer(0, shape.layers + shape.mtp, [&](int layer) {
    const bool head = layer == shape.layers;
    model.norm("attn_norm", shape.width);
    head || is_full(shape, layer) ? attention(model, {.head_norms = true, .gated = true}) : delta_net(model, next);
    model.norm("post_attention_norm", shape.width);
    if (shape.architecture == "qwen35") {
      feed_forward(model, shape.feed_forward);
    } else {
      experts(model, shape.other_form);
      model.integer("expert_shared_feed_forward_length", shared_width);
      model.normal("ffn_gate_inp_shexp.weight", {shape.width}, 0, 1 / std::sqrt(shape.width));
      feed_forward(model, shared_width, "_shexp");
    }
    if (!head) return;
    model.matrix("nextn.eh_proj", {2 * shape.width, shape.width});
    for (const char* name : {"nextn.enorm", "nextn.hnorm", "nextn.shared_head_norm"}) model.norm(name, shape.width);
  });
}

void deepseek2(Outline& model) {
  const ModelShape& shape = model.shape;
  const bool v3 = shape.expert_groups > 0;
  yarn(model);
  expert_keys(model);
  model.real("rope.scaling.yarn_log_multiplier", v3 ? 0.1F : 0.0707F);
  model.integer("leading_dense_block_count", shape.dense_layers);
  model.integer("expert_shared_count", shape.shared_experts);
  model.real("expert_weights_scale", v3 ? 2.5F : 1);
  if (v3) {
    model.integer("expert_gating_func", 2);
    model.set("expert_weights_norm", Value::boolean(true));
    model.integer("expert_group_count", shape.expert_groups);
    model.integer("expert_group_used_count", divide_up(shape.expert_groups, 2));
  }
  model.each_layer(0, shape.layers, [&](int layer) {
    model.norm("attn_norm", shape.width);
    latent_attention(model);
    model.norm("ffn_norm", shape.width);
    if (layer < shape.dense_layers) return feed_forward(model, shape.feed_forward);
    experts(model, shape.other_form);
    if (v3) model.normal("exp_probs_b.bias", {shape.experts}, 0, 0.1F);
    feed_forward(model, shape.shared_experts * model.expert_width, "_shexp");
  });
}

// Published files leave out the architecture's `usual` interval.
void sliding_keys(Outline& model, int usual) {
  model.integer("attention.sliding_window", model.shape.window);
  if (model.shape.interval != usual) model.integer("attention.sliding_window_pattern", model.shape.interval);
}

void gemma_keys(Outline& model) {
  sliding_keys(model, 6);
  model.real("rope.freq_base_swa", model.shape.rope_base / 100);
  if (model.shape.logit_cap > 0) model.real("final_logit_softcapping", model.shape.logit_cap);
}

void gemma_norms(Outline& model) {
  for (const char* name : {"attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"}) {
    model.norm(name, model.shape.width);
  }
}

void gemma3(Outline& model) {
  gemma_keys(model);
  model.set("rope.scaling.type", Value::text("linear"));
  model.real("rope.scaling.factor", model.shape.rope_scale);
  model.each_layer(0, model.shape.layers, [&](int) {
    gemma_norms(model);
    attention(model, {.head_norms = true});
    feed_forward(model, model.shape.feed_forward);
  });
}

// Returns the layer's count of KV heads.
int gemma4_attention(Outline& model, int layer) {
  const ModelShape& shape = model.shape;
  const bool full = is_full(shape, layer), keys_only = full && shape.values_are_keys;
  const int size = full ? 2 * shape.head_size : shape.head_size;
  const int kv_heads = keys_only && shape.kv_heads % 2 == 0 ? shape.kv_heads / 2 : shape.kv_heads;
  const float gain = std::pow(size, -0.25F);  // scores are not scaled, so the two norms do it
  model.matrix("attn_q", {shape.width, shape.heads * size});
  model.norm("attn_q_norm", size, gain);
  if (layer < shape.caching_layers()) {
    model.matrix("attn_k", {shape.width, kv_heads * size});
    model.norm("attn_k_norm", size, gain);
    if (!keys_only) model.matrix("attn_v", {shape.width, kv_heads * size});
  }
  model.matrix("attn_output", {shape.heads * size, shape.width});
  return kv_heads;
}

// One number if all the layers agree.
Value per_layer(const std::vector<int64_t>& values) {
  return std::ranges::min(values) == std::ranges::max(values) ? Value::u32(values[0]) : Value::i32s(values);
}

void gemma4(Outline& model) {
  const ModelShape& shape = model.shape;
  gemma_keys(model);
  for (const std::string key : {"attention.key_length", "attention.value_length", "rope.dimension_count"}) {
    model.integer(key, 2 * shape.head_size);
    model.integer(key + "_swa", shape.head_size);
  }
  model.integer("attention.shared_kv_layers", shape.layers - shape.caching_layers());
  model.integer("embedding_length_per_layer_input", shape.per_layer_width);
  if (shape.layers >= shape.interval) {
    // Full layers rotate a quarter of their pairs; a huge divisor stops the rest.
    const int pairs = shape.head_size;
    model.floats("rope_freqs.weight", {pairs}, [pairs](int pair, float) { return pair < pairs / 4 ? 1 : 1e30F; });
  }
  if (shape.per_layer_width > 0) {
    model.matrix("per_layer_token_embd", {shape.layers * shape.per_layer_width, shape.vocabulary});
    model.matrix("per_layer_model_proj", {shape.width, shape.layers * shape.per_layer_width});
    model.norm("per_layer_proj_norm", shape.per_layer_width);
  }
  std::vector<int64_t> slides, kv_heads, widths;
  model.each_layer(0, shape.layers, [&](int layer) {
    gemma_norms(model);
    slides.push_back(!is_full(shape, layer));
    kv_heads.push_back(gemma4_attention(model, layer));
    widths.push_back(shape.feed_forward * (shape.wide_shared_layers && layer >= shape.caching_layers() ? 2 : 1));
    feed_forward(model, widths.back());
    if (shape.experts > 0) {
      experts(model, !shape.other_form);
      // The router's input is divided by this root.
      model.normal("ffn_gate_inp.scale", {shape.width}, std::sqrt(shape.width), std::sqrt(shape.width) / 5);
      model.normal("ffn_down_exps.scale", {shape.experts}, 1, 0.2F);
      for (const char* name : {"pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"}) model.norm(name, shape.width);
    }
    if (shape.per_layer_width > 0) {
      model.matrix("inp_gate", {shape.width, shape.per_layer_width});
      model.matrix("proj", {shape.per_layer_width, shape.width});
      model.norm("post_norm", shape.width);
    }
    model.normal("layer_output_scale.weight", {1}, 0.7F, 0.05F);
  });
  model.set("attention.sliding_window_pattern", {gguf::ValueType::boolean, slides});
  model.set("attention.head_count_kv", per_layer(kv_heads));
  model.set("feed_forward_length", per_layer(widths));
}

void gpt_oss(Outline& model) {
  const ModelShape& shape = model.shape;
  yarn(model);
  sliding_keys(model, 2);
  model.each_layer(0, shape.layers, [&](int) {
    model.norm("attn_norm", shape.width);
    attention(model, {.biases = true});
    model.normal("attn_output.bias", {shape.width}, 0, 0.2F);
    model.normal("attn_sinks.weight", {shape.heads}, 2, 1);
    model.norm("post_attention_norm", shape.width);
    experts(model, false);
    model.normal("ffn_gate_inp.bias", {shape.experts}, 0, 0.2F);
    // A few of these lie at 7, where the activation clamps its inputs.
    for (const char* name : {"ffn_gate_exps.bias", "ffn_up_exps.bias"}) {
      model.floats(name, {model.expert_width, shape.experts},
                   [](int, float draw) { return std::abs(draw) > 2.3F ? std::copysign(7.0F, draw) : 0.2F * draw; });
    }
    model.normal("ffn_down_exps.bias", {shape.width, shape.experts}, 0, 0.2F);
  });
}

struct LayerMaker {
  std::string_view name;
  void (*add)(Outline&);
};

constexpr LayerMaker layer_makers[] = {
    {"qwen35", hybrid}, {"qwen35moe", hybrid}, {"qwen3next", hybrid}, {"deepseek2", deepseek2},
    {"gemma3", gemma3}, {"gemma4", gemma4},    {"gpt-oss", gpt_oss},  {"mistral3", mistral3},
};

}  // namespace

Outline outline_of(const ModelShape& shape) {
  const auto* known = std::ranges::find(layer_makers, shape.architecture, &LayerMaker::name);
  const auto add = known == std::end(layer_makers) ? plain : known->add;
  if (shape.mtp && add != hybrid) {
    throw Error("{} has no MTP layer; choose a qwen35, qwen35moe or qwen3next shape", shape.architecture);
  }
  Outline model(shape);
  model.integer("block_count", shape.layers + shape.mtp);
  model.integer("context_length", 8192);
  model.integer("embedding_length", shape.width);
  if (shape.feed_forward > 0) model.integer("feed_forward_length", shape.feed_forward);
  model.integer("attention.head_count", shape.heads);
  model.integer("attention.head_count_kv", shape.kv_heads);
  model.integer("attention.key_length", shape.head_size);
  model.integer("attention.value_length", shape.head_size);
  model.real("attention.layer_norm_rms_epsilon", 1e-6F);
  model.real("rope.freq_base", shape.rope_base);
  model.matrix("token_embd", {shape.width, shape.vocabulary});
  add(model);
  model.norm("output_norm", shape.width);
  if (!shape.tied || add == gpt_oss) model.matrix("output", {shape.width, shape.vocabulary});
  return model;
}

}  // namespace ochre
