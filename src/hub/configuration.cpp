#include "hub/configuration.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "hub/families.h"

namespace ochre::hub {
namespace {

using gguf::Value;

// A model_type, with transformers' defaults for the settings that publishers leave out.
struct Kind {
  std::string_view type, architecture;
  Family family;
  int64_t head_size;  // 0 for the width divided among the heads
  int64_t context;
  double rope_base, epsilon;
};
constexpr Kind model_kinds[] = {
    {"llama", "llama", Family::plain, 0, 2048, 1e4, 1e-6},
    {"mistral", "llama", Family::plain, 0, 32768, 1e4, 1e-6},
    {"mixtral", "llama", Family::plain, 0, 131072, 1e6, 1e-5},
    {"ministral3", "mistral3", Family::plain, 128, 262144, 1e6, 1e-5},
    {"qwen2", "qwen2", Family::plain, 0, 32768, 1e4, 1e-6},
    {"qwen3", "qwen3", Family::plain, 128, 32768, 1e4, 1e-6},
    {"qwen3_moe", "qwen3moe", Family::plain, 0, 32768, 1e4, 1e-6},
    {"qwen3_next", "qwen3next", Family::hybrid, 256, 32768, 1e4, 1e-6},
    {"qwen3_5_text", "qwen35", Family::hybrid, 256, 32768, 1e4, 1e-6},
    {"qwen3_5_moe_text", "qwen35moe", Family::hybrid, 256, 32768, 1e4, 1e-6},
    {"deepseek_v2", "deepseek2", Family::latent, 64, 2048, 1e4, 1e-6},
    {"deepseek_v3", "deepseek2", Family::latent, 64, 4096, 1e4, 1e-6},
    {"gemma3_text", "gemma3", Family::gemma3, 256, 131072, 1e6, 1e-6},
    {"gemma4_text", "gemma4", Family::gemma4, 256, 131072, 1e6, 1e-6},
    {"gemma4_unified_text", "gemma4", Family::gemma4, 256, 262144, 1e6, 1e-6},
    {"gpt_oss", "gpt-oss", Family::gpt_oss, 64, 131072, 1.5e5, 1e-5},
};
// These keep their text model's settings under text_config.
constexpr std::string_view multimodal_types[] = {"qwen3_5", "qwen3_5_moe",    "gemma3",
                                                 "gemma4",  "gemma4_unified", "mistral3"};

const Kind& find_kind(const Json& config) {
  const std::string type = config["model_type"].text();
  std::string known;
  for (const Kind& kind : model_kinds) {
    if (kind.type == type) return kind;
    known += std::format("{}{}", known.empty() ? "" : ", ", kind.type.substr(0, kind.type.find("_text")));
  }
  throw Error("{}: the architecture '{}' is not supported; choose one of {}", config.origin(), type, known);
}

void check_unquantised(const Json& config, Family family) {
  const Json settings = config["quantization_config"];
  const std::string method = settings["quant_method"].text("an unnamed method");
  if (!settings || (family == Family::gpt_oss && method == "mxfp4")) return;
  throw Error("{}: the weights are already quantised, with {}; use the model's BF16 release, or a GGUF of it",
              config.origin(), method);
}

void check_activation(const Json& config, bool gemma) {
  const std::string_view usual = gemma ? "gelu_pytorch_tanh" : "silu";
  const std::string activation = config[gemma ? "hidden_activation" : "hidden_act"].text(usual);
  if (activation == usual || (!gemma && activation == "swish")) return;
  throw Error("{}: the activation '{}' is not supported; choose another model", config.origin(), activation);
}

std::vector<float> llama3_divisors(const Json& rope, double base, int64_t head_size) {
  const double factor = positive(rope["factor"], 8);
  const double low = positive(rope["low_freq_factor"], 1);
  const double high = positive(rope["high_freq_factor"], 4);
  const auto context = static_cast<double>(count(rope["original_max_position_embeddings"], INT32_MAX, 8192));
  std::vector<float> divisors;
  for (int64_t element = 0; element < head_size; element += 2) {
    // Pairs that turn often within the trained context keep their speed; those that hardly turn are slowed in full.
    const double turns = context * std::pow(base, -static_cast<double>(element) / head_size) / (2 * std::numbers::pi);
    const double kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
    divisors.push_back(static_cast<float>(1 / ((1 - kept) / factor + kept)));
  }
  return divisors;
}

void describe_yarn(const Json& rope, int64_t context, Configuration& model) {
  // No key says whether the ramp's ends are rounded: that goes with the architecture.
  const bool rounded = model.family != Family::gpt_oss;
  if (rope["beta_fast"].real(32) != 32 || rope["beta_slow"].real(1) != 1 || rope["truncate"].flag(true) != rounded) {
    throw Error("{}: YaRN with its own beta_fast, beta_slow or truncate is not supported; choose another model",
                rope.origin());
  }
  const int64_t original = count(rope["original_max_position_embeddings"], INT32_MAX, context);
  const double factor = positive(rope["factor"], static_cast<double>(context) / original);
  model.set("rope.scaling.type", Value::text("yarn"));
  model.set("rope.scaling.factor", Value::f32(factor));
  model.set_count("rope.scaling.original_context_length", original);

  // The configuration states the whole gain on queries and keys; GGUF states it relative to the usual one.
  const auto gain = [&](double weight) { return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor); };
  const double scale = rope["mscale"].real(0);
  const double overall = rope["mscale_all_dim"].real(0);
  const double wanted =
      positive(rope["attention_factor"], scale != 0 && overall != 0 ? gain(scale) / gain(overall) : gain(1));
  double implied = gain(1);
  if (model.family == Family::latent) {
    // DeepSeek has its gain on whole scores, and none on the rotated part alone.
    require(overall > 0 && wanted == 1, rope["mscale"], "given, and equal to mscale_all_dim");
    model.set("rope.scaling.yarn_log_multiplier", Value::f32(0.1 * overall));
    implied = 1;
  } else if (model.architecture == "mistral3" && overall > 0) {
    model.set("rope.scaling.yarn_log_multiplier", Value::f32(overall));
    implied /= gain(overall);
  }
  if (wanted != implied) model.set("rope.scaling.attn_factor", Value::f32(wanted / implied));
}

int64_t rotated_size(const Json& config, const Json& rope, const Configuration& model) {
  if (model.family == Family::gemma4) return model.head_size;  // its factor stops pairs, and leaves them paired
  const Json partial = rope["partial_rotary_factor"] ? rope["partial_rotary_factor"] : config["partial_rotary_factor"];
  const double part = positive(partial, model.family == Family::hybrid ? 0.25 : 1);
  if (part > 1 || (part != 1 && model.family != Family::hybrid)) {
    throw Error("{}: partial rotation is not supported; choose another model", config.origin());
  }
  const auto size = static_cast<int64_t>(part * model.head_size);
  if (size == 0 || size % 2 != 0) partial.reject("a part of the head that is a whole number of pairs");
  return size;
}

void describe_rotation(const Json& config, const Kind& kind, int64_t context, Configuration& model) {
  const Json rope = rotation_settings(config);
  const double base = positive(rope["rope_theta"], positive(config["rope_parameters"]["rope_theta"],
                                                            positive(config["rope_theta"], kind.rope_base)));
  model.set("rope.freq_base", Value::f32(base));
  model.set_count("rope.dimension_count", rotated_size(config, rope, model));

  const std::string type = rope["rope_type"].text(rope["type"].text("default"));
  if (model.family == Family::gemma4) return require(!rope || type == "proportional", rope, "proportional");
  if (model.family == Family::gemma3) require(type == "default" || type == "linear", rope, "default or linear");
  if (model.family == Family::latent) require(type == "default" || type == "yarn", rope, "default or yarn");
  if (model.family == Family::gpt_oss) require(static_cast<bool>(rope), rope, "given");
  if (kind.type == "ministral3") {
    require(type == "yarn", rope, "yarn");  // whose original context is also the temperature's step
    model.set("attention.temperature_scale", Value::f32(rope["llama_4_scaling_beta"].real()));
  }
  if (type == "linear") {
    model.set("rope.scaling.type", Value::text("linear"));
    model.set("rope.scaling.factor", Value::f32(positive(rope["factor"])));
  } else if (type == "yarn") {
    describe_yarn(rope, context, model);
  } else if (type == "llama3" && model.architecture == "llama") {
    model.rope_freqs = llama3_divisors(rope, base, model.head_size);
  } else if (type != "default" && type != "dynamic") {  // dynamic scaling begins only past the stated context
    throw Error("{}: the rotation scaling '{}' is not supported; choose a model with linear, yarn or llama3 scaling",
                config.origin(), type);
  }
}

// These architectures have no window in GGUF. Full attention gives the same results up to the window's length.
int64_t exact_context(const Json& config, int64_t context, int64_t layers) {
  const std::string type = config["model_type"].text();
  const bool windowed = type == "mistral" || type == "mixtral" || type == "ministral3" ||
                        (config["use_sliding_window"].flag(false) && config["max_window_layers"].integer(0) < layers);
  return windowed ? std::min(context, count(config["sliding_window"], INT32_MAX, context)) : context;
}

void describe_sampling(const Json& generation, gguf::Metadata& metadata) {
  for (const auto& [source, key] : {std::pair{"temperature", "temp"}, std::pair{"top_p", "top_p"},
                                    std::pair{"min_p", "min_p"}, std::pair{"repetition_penalty", "penalty_repeat"}}) {
    if (const Json value = generation[source]) {
      metadata.values[std::format("general.sampling.{}", key)] = Value::f32(value.real());
    }
  }
  if (const Json value = generation["top_k"]) {
    metadata.values["general.sampling.top_k"] = {gguf::ValueType::i32,
                                                 std::clamp<int64_t>(value.integer(), 0, INT32_MAX)};
  }
}

// The folder's name; for a snapshot in the cache, models--OWNER--NAME/snapshots/COMMIT, the repository's.
std::string model_name(const Path& folder) {
  const Path full = std::filesystem::canonical(folder);
  const std::string repository = full.parent_path().parent_path().filename().string();
  if (full.parent_path().filename() != "snapshots" || !repository.starts_with("models--"))
    return full.filename().string();
  return repository.substr(repository.rfind("--") + 2);
}

}  // namespace

void Configuration::set(std::string_view key, Value value) {
  metadata.values[std::format("{}.{}", architecture, key)] = std::move(value);
}

int64_t Configuration::set_count(std::string_view key, int64_t count) {
  set(key, Value::u32(count));
  return count;
}

Configuration read_configuration(const Path& folder) {
  if (!std::filesystem::exists(folder / "config.json")) {
    throw Error("{}: has no config.json; name a model's folder, with its configuration, tokenizer and safetensors",
                folder.string());
  }
  const Json whole = Json::load(folder / "config.json");
  const std::string outer_type = whole["model_type"].text();
  const bool multimodal = std::ranges::count(multimodal_types, outer_type) > 0;
  const Json config = multimodal ? whole["text_config"] : whole;
  const Kind& kind = find_kind(config);
  const bool gemma = kind.family == Family::gemma3 || kind.family == Family::gemma4;
  check_unquantised(whole, kind.family);
  check_unquantised(config, kind.family);
  check_activation(config, gemma);

  const bool mistral3 = outer_type == "mistral3" && kind.type == "mistral";
  Configuration model{std::string(mistral3 ? "mistral3" : kind.architecture), kind.family, multimodal};
  // Gemma 3's configurations omit whatever equals a default.
  const auto for_gemma = [&](int64_t fallback) { return gemma ? std::optional(fallback) : std::nullopt; };
  model.layers = count(config["num_hidden_layers"], largest_small_count);
  model.width = count(config["hidden_size"], largest_extent);
  if (model.architecture != "qwen35moe") model.feed_forward = count(config["intermediate_size"], largest_extent);
  model.heads = count(config["num_attention_heads"], largest_small_count, for_gemma(8));
  model.kv_heads = count(config["num_key_value_heads"], model.heads, gemma ? 4 : model.heads);
  model.head_size =
      count(config["head_dim"], largest_small_count, kind.head_size > 0 ? kind.head_size : model.width / model.heads);
  model.vocabulary =
      count(config["vocab_size"], largest_extent, for_gemma(kind.family == Family::gemma3 ? 262208 : 262144));
  model.tied =
      whole["tie_word_embeddings"].flag(gemma || outer_type == "mistral3") || config["tie_word_embeddings"].flag(false);
  if (model.head_size % 2 != 0) config["head_dim"].reject("even");
  if (model.heads % model.kv_heads != 0) config["num_key_value_heads"].reject("a divisor of num_attention_heads");
  const int64_t context = count(config["max_position_embeddings"], INT32_MAX, kind.context);

  model.metadata.origin = folder.string();
  model.metadata.values = {{"general.architecture", Value::text(model.architecture)},
                           {"general.type", Value::text("model")},
                           {"general.name", Value::text(model_name(folder))}};
  model.set_count("block_count", model.layers);
  model.set_count("context_length", exact_context(config, context, model.layers));
  model.set_count("embedding_length", model.width);
  if (model.feed_forward > 0) model.set_count("feed_forward_length", model.feed_forward);
  model.set_count("vocab_size", model.vocabulary);
  model.set_count("attention.head_count", model.heads);
  model.set_count("attention.head_count_kv", model.kv_heads);
  model.set_count("attention.key_length", model.head_size);
  model.set_count("attention.value_length", model.head_size);
  model.set("attention.layer_norm_rms_epsilon", Value::f32(positive(config["rms_norm_eps"], kind.epsilon)));
  describe_rotation(config, kind, context, model);
  describe_family(config, model);
  describe_sampling(Json::load_if_present(folder / "generation_config.json"), model.metadata);
  return model;
}

}  // namespace ochre::hub
