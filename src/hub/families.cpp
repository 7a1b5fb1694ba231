#include "hub/families.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace ochre::hub {
namespace {

using gguf::Value;

Json either(const Json& config, std::string_view name, std::string_view other) {
  return config[name] || !config[other] ? config[name] : config[other];
}

int64_t count_from_zero(const Json& value, int64_t limit, int64_t fallback = 0) {
  return value.integer(fallback) == 0 ? 0 : count(value, limit, fallback);
}

// Without a list, every `period`th layer has full attention and the rest are of the type `other`.
void read_layer_types(const Json& config, std::string_view other, int64_t period, Configuration& model) {
  const std::vector<Json> types = config["layer_types"].children();
  if (!types.empty() && std::ssize(types) != model.layers) config["layer_types"].reject("one name for each layer");
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    const bool full = types.empty() ? (layer + 1) % period == 0 : types[layer].text() == "full_attention";
    require(full || types.empty() || types[layer].text() == other, config["layer_types"],
            std::format("full_attention or {}", other));
    model.full_attention.push_back(full);
  }
}

// Most architectures can state their layer types only as a period. `usual` wins if it fits.
int64_t layer_period(const Json& config, int64_t usual, const Configuration& model) {
  const std::vector<bool>& full = model.full_attention;
  const int64_t first = std::find(full.begin(), full.end(), true) - full.begin();
  const int64_t period = first == model.layers ? std::max(usual, first + 1) : first + 1;
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    require(full[layer] == ((layer + 1) % period == 0), config["layer_types"], "full_attention at even intervals");
  }
  return period;
}

void describe_experts(const Json& total, const Json& used, const Json& width, Configuration& model) {
  model.experts.count = model.set_count("expert_count", count(total, largest_small_count));
  model.set_count("expert_used_count", count(used, model.experts.count));
  model.experts.width = model.set_count("expert_feed_forward_length", count(width, largest_extent));
}

void describe_qwen_experts(const Json& config, Configuration& model) {
  describe_experts(either(config, "num_experts", "num_local_experts"), config["num_experts_per_tok"],
                   config["moe_intermediate_size"], model);
  require(config["norm_topk_prob"].flag(model.family == Family::hybrid), config["norm_topk_prob"], "true");
  require(config["decoder_sparse_step"].integer(1) == 1, config["decoder_sparse_step"], "1");
  require(config["mlp_only_layers"].children().empty(), config["mlp_only_layers"], "empty");
  if (model.family != Family::hybrid) return;
  model.experts.shared_width = count(config["shared_expert_intermediate_size"], largest_extent);
  model.set_count("expert_shared_feed_forward_length", model.experts.shared_width);
}

void describe_hybrid(const Json& config, Configuration& model) {
  read_layer_types(config, "linear_attention", count(config["full_attention_interval"], largest_small_count, 4), model);
  model.set_count("full_attention_interval", layer_period(config, 4, model));
  Configuration::DeltaNet& delta = model.delta;
  const auto read = [&](std::string_view key, std::string_view name) {
    return model.set_count(key, count(config[name], largest_small_count));
  };
  delta.key_heads = read("ssm.group_count", "linear_num_key_heads");
  delta.value_heads = read("ssm.time_step_rank", "linear_num_value_heads");
  delta.head_size = read("ssm.state_size", "linear_key_head_dim");
  delta.taps = read("ssm.conv_kernel", "linear_conv_kernel_dim");
  model.set_count("ssm.inner_size", delta.value_heads * delta.head_size);
  if (delta.value_heads % delta.key_heads != 0) config["linear_num_value_heads"].reject("a multiple of the key heads");
  const Json value_size = config["linear_value_head_dim"];
  require(value_size.integer() == delta.head_size, value_size, "equal to linear_key_head_dim");
  if (model.architecture != "qwen35") describe_qwen_experts(config, model);
  if (model.architecture == "qwen3next") return;

  // They matter only for images, but llama.cpp needs them.
  std::vector<int64_t> sections;
  for (const Json& section : rotation_settings(config)["mrope_section"].children()) {
    sections.push_back(count_from_zero(section, largest_small_count));
  }
  if (sections.empty()) sections = {11, 11, 10};
  sections.resize(4);
  model.set("rope.dimension_sections", Value::i32s(std::move(sections)));
}

void describe_deepseek_routing(const Json& config, Configuration& model) {
  describe_experts(config["n_routed_experts"], config["num_experts_per_tok"], config["moe_intermediate_size"], model);
  const bool v3 = config["model_type"].text() == "deepseek_v3";
  Configuration::Experts& experts = model.experts;
  experts.first_layer = count_from_zero(config["first_k_dense_replace"], largest_small_count, v3 ? 3 : 0);
  model.set_count("leading_dense_block_count", experts.first_layer);
  experts.shared_width =
      experts.width * model.set_count("expert_shared_count", count(config["n_shared_experts"], largest_small_count));
  require(config["moe_layer_freq"].integer(1) == 1, config["moe_layer_freq"], "1");

  const std::string_view scoring = v3 ? "sigmoid" : "softmax";
  require(config["scoring_func"].text(scoring) == scoring, config["scoring_func"], scoring);
  experts.biased = v3;
  model.set_count("expert_gating_func", v3 ? 2 : 1);
  model.set("expert_weights_scale", Value::f32(positive(config["routed_scaling_factor"], v3 ? 2.5 : 1)));
  if (config["norm_topk_prob"].flag(v3)) {
    require(v3, config["norm_topk_prob"], "false");  // V2's implementations disagree on what it means
    model.set("expert_weights_norm", Value::boolean(true));
  }

  const std::string method = config["topk_method"].text(v3 ? "noaux_tc" : "greedy");
  require(v3 ? method == "noaux_tc" : method == "greedy" || method == "group_limited_greedy", config["topk_method"],
          v3 ? "noaux_tc" : "greedy or group_limited_greedy");
  const int64_t groups = method == "greedy" ? 1 : count(config["n_group"], experts.count);
  if (experts.count % groups != 0) config["n_group"].reject("a divisor of n_routed_experts");
  model.set_count("expert_group_count", groups);
  model.set_count("expert_group_used_count", groups == 1 ? 1 : count(config["topk_group"], groups));
}

void describe_latent(const Json& config, Configuration& model) {
  Configuration::Latent& latent = model.latent;
  require(config["rope_interleave"].flag(true), config["rope_interleave"], "true");
  // llama.cpp takes a missing rank for 0 only in models with as many layers as a published one.
  latent.query_rank = model.set_count("attention.q_lora_rank", count_from_zero(config["q_lora_rank"], largest_extent));
  latent.rank = model.set_count("attention.kv_lora_rank", count(config["kv_lora_rank"], largest_small_count));
  latent.rotated = count(config["qk_rope_head_dim"], largest_small_count);
  if (latent.rotated % 2 != 0) config["qk_rope_head_dim"].reject("even");
  latent.value_size = model.set_count("attention.value_length_mla", count(config["v_head_dim"], largest_small_count));
  model.head_size = count(config["qk_nope_head_dim"], largest_small_count) + latent.rotated;
  model.set_count("attention.key_length_mla", model.head_size);
  // The usual keys describe what is cached: one head, shared by all.
  model.set_count("attention.head_count_kv", 1);
  model.set_count("attention.key_length", latent.rank + latent.rotated);
  model.set_count("attention.value_length", latent.rank);
  model.set_count("rope.dimension_count", latent.rotated);
  describe_deepseek_routing(config, model);
}

void describe_gemma(const Json& config, int64_t window, Configuration& model) {
  read_layer_types(config, "sliding_attention", count(config["sliding_window_pattern"], largest_small_count, 6), model);
  require(!config["attn_logit_softcapping"], config["attn_logit_softcapping"], "null");
  const Json both_ways = config["use_bidirectional_attention"];
  require(both_ways.is_text() ? both_ways.text() == "vision" : !both_ways.flag(false), both_ways, "off for text");
  if (const Json cap = config["final_logit_softcapping"])
    model.set("final_logit_softcapping", Value::f32(positive(cap)));
  if (model.family == Family::gemma3 && layer_period(config, 6, model) == 1) return;

  model.set_count("attention.sliding_window", count(config["sliding_window"], INT32_MAX, window));
  const Json local = config["rope_parameters"]["sliding_attention"];
  require(local["rope_type"].text("default") == "default", local["rope_type"], "default in sliding layers");
  require(local["partial_rotary_factor"].real(1) == 1, local["partial_rotary_factor"], "1 in sliding layers");
  const double base = positive(local["rope_theta"], positive(config["rope_local_base_freq"], 10000));
  model.set("rope.freq_base_swa", Value::f32(base));
}

void describe_gemma3(const Json& config, Configuration& model) {
  describe_gemma(config, 4096, model);
  const int64_t period = layer_period(config, 6, model);
  if (period != 1 && period != 6) model.set_count("attention.sliding_window_pattern", period);
  // No key holds the attention scale: readers know the 27B's by its 62 layers. Any other goes into the queries' norm.
  const int64_t implied = model.layers == 62 ? model.width / model.heads : model.head_size;
  model.query_gain = std::sqrt(static_cast<double>(implied) / positive(config["query_pre_attn_scalar"], 256));
}

// Publishers give the full layers' heads in two keys; transformers saves them as exceptions, layer by layer.
void read_full_heads(const Json& config, Configuration& model) {
  Configuration::Gemma4& gemma = model.gemma4;
  const Json exceptions = config["per_layer_config"];
  gemma.full_head_size = exceptions ? model.head_size : count(config["global_head_dim"], largest_small_count, 512);
  gemma.full_kv_heads =
      gemma.keys_as_values ? count(config["num_global_key_value_heads"], model.heads, model.kv_heads) : model.kv_heads;
  for (const Json& layer : exceptions.children()) {
    for (const Json& setting : layer.children()) {
      require(setting.key() == "head_dim" || setting.key() == "num_key_value_heads", setting, "the same in all layers");
      (setting.key() == "head_dim" ? gemma.full_head_size : gemma.full_kv_heads) = count(setting, largest_small_count);
    }
  }
  if (gemma.full_head_size % 2 != 0) config["global_head_dim"].reject("even");
}

void describe_gemma4(const Json& config, Configuration& model) {
  const bool unified = config["model_type"].text() == "gemma4_unified_text";
  describe_gemma(config, unified ? 1024 : 512, model);
  model.full_attention.back() = true;  // transformers insists
  Configuration::Gemma4& gemma = model.gemma4;
  gemma.keys_as_values = config["attention_k_eq_v"].flag(false);
  read_full_heads(config, model);
  const int64_t shared = count_from_zero(config["num_kv_shared_layers"], model.layers - 1);
  gemma.first_shared_layer = model.layers - model.set_count("attention.shared_kv_layers", shared);
  // A sharing layer reads the last cache of its own type. GGUF implies which two layers those are.
  const int64_t last = gemma.first_shared_layer - 1;
  require(shared == 0 || (last > 0 && model.full_attention[last] && !model.full_attention[last - 1]),
          config["num_kv_shared_layers"], "such that a sliding and then a full layer come just before them");
  const bool doubled = config["use_double_wide_mlp"].flag(false);
  gemma.shared_feed_forward = model.feed_forward * (doubled ? 2 : 1);
  gemma.per_layer_width =
      count_from_zero(config["hidden_size_per_layer_input"], largest_small_count, unified ? 0 : 256);
  model.set_count("embedding_length_per_layer_input", gemma.per_layer_width);

  std::vector<int64_t> sliding, kv_heads, widths;
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    sliding.push_back(model.full_attention[layer] ? 0 : 1);
    kv_heads.push_back(model.full_attention[layer] ? gemma.full_kv_heads : model.kv_heads);
    widths.push_back(layer < gemma.first_shared_layer ? model.feed_forward : gemma.shared_feed_forward);
  }
  model.set("attention.sliding_window_pattern", {gguf::ValueType::boolean, std::move(sliding)});
  if (gemma.full_kv_heads != model.kv_heads) model.set("attention.head_count_kv", Value::i32s(std::move(kv_heads)));
  if (doubled) model.set("feed_forward_length", Value::i32s(std::move(widths)));
  for (const std::string key : {"attention.key_length", "attention.value_length", "rope.dimension_count"}) {
    model.set_count(key, gemma.full_head_size);
    model.set_count(key + "_swa", model.head_size);
  }

  // Full layers turn only their fastest pairs. The others get a divisor that stops them.
  const Json rope = rotation_settings(config);
  require(rope["factor"].real(1) == 1, rope["factor"], "1");
  const double part = positive(rope["partial_rotary_factor"], rope ? 1 : 0.25);
  model.rope_freqs.assign(gemma.full_head_size / 2, 1e30F);
  std::fill_n(model.rope_freqs.begin(), static_cast<int64_t>(std::min(part, 1.0) * gemma.full_head_size / 2), 1.0F);

  if (!config["enable_moe_block"].flag(false)) return;
  describe_experts(config["num_experts"], config["top_k_experts"],
                   either(config, "moe_intermediate_size", "expert_intermediate_size"), model);
}

void describe_gpt_oss(const Json& config, Configuration& model) {
  read_layer_types(config, "sliding_attention", 2, model);
  require(layer_period(config, 2, model) == 2, config["layer_types"], "sliding and full by turns");
  require(config["swiglu_limit"].real(7) == 7, config["swiglu_limit"], "7");
  model.set_count("attention.sliding_window", count(config["sliding_window"], INT32_MAX, 128));
  describe_experts(either(config, "num_local_experts", "num_experts"), config["num_experts_per_tok"],
                   config["intermediate_size"], model);
}

}  // namespace

int64_t count(const Json& value, int64_t limit, std::optional<int64_t> fallback) {
  const int64_t result = value.integer(fallback);
  if (result < 1 || result > limit) value.reject(std::format("between 1 and {}", limit));
  return result;
}

double positive(const Json& value, std::optional<double> fallback) {
  const double result = value.real(fallback);
  if (result <= 0 || result > 1e30) value.reject("a positive number");
  return result;
}

void require(bool met, const Json& setting, std::string_view wanted) {
  if (met) return;
  throw Error("{}: '{}' is supported only if it is {}; choose another model", setting.origin(), setting.key(), wanted);
}

Json rotation_settings(const Json& config) {
  if (config["rope_scaling"]) return config["rope_scaling"];
  const Json rope = config["rope_parameters"];
  return rope["full_attention"] ? rope["full_attention"] : rope;
}

void describe_family(const Json& config, Configuration& model) {
  switch (model.family) {
    case Family::plain:
      if (model.architecture == "qwen3moe") describe_qwen_experts(config, model);
      if (config["model_type"].text() == "mixtral")
        describe_experts(config["num_local_experts"], config["num_experts_per_tok"], config["intermediate_size"],
                         model);
      return;
    case Family::hybrid:
      return describe_hybrid(config, model);
    case Family::latent:
      return describe_latent(config, model);
    case Family::gemma3:
      return describe_gemma3(config, model);
    case Family::gemma4:
      return describe_gemma4(config, model);
    case Family::gpt_oss:
      return describe_gpt_oss(config, model);
  }
}

}  // namespace ochre::hub
