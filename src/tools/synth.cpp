#include "tools/synth.h"

#include <algorithm>

#include "weights/format.h"

namespace ochre {
namespace {

struct Published {
  std::string_view name;
  std::string_view architecture;
  int layers, width, feed_forward, heads, kv_heads, head_size, vocabulary;
  bool tied;
  float rope_base;
  void (*more)(ModelShape&) = nullptr;  // sets what only its architecture has
};

void set_experts(ModelShape& shape, int count, int used, int width, int shared = 0) {
  shape.experts = count;
  shape.used_experts = used;
  shape.expert_width = width;
  shape.shared_experts = shared;
}

void set_yarn(ModelShape& shape, float scale, int context) {
  shape.rope_scale = scale;
  shape.yarn_context = context;
}

template <int ValueHeads, int Experts = 0, int Used = 0>
void qwen_hybrid(ModelShape& shape) {
  shape.interval = 4;
  shape.delta_key_heads = 16;
  shape.delta_value_heads = ValueHeads;
  shape.delta_head_size = 128;
  set_experts(shape, Experts, Used, 512, 1);
}

void qwen3_30b(ModelShape& shape) {
  set_experts(shape, 128, 8, 768);
}

void deepseek_v2_lite(ModelShape& shape) {
  set_experts(shape, 64, 6, 1408, 2);
  set_yarn(shape, 40, 4096);
  shape.expert_groups = shape.query_rank = 0;
  shape.latent_rank = 512;
}

void gpt_oss_20b(ModelShape& shape) {
  set_experts(shape, 32, 4, 2880);
  set_yarn(shape, 32, 4096);
  shape.window = 128;
}

void gemma_3_4b(ModelShape& shape) {
  shape.interval = 6;
  shape.window = 1024;
  shape.rope_scale = 8;
  shape.logit_cap = 0;
}

void gemma_4_e4b(ModelShape& shape) {
  shape.interval = 6;
  shape.window = 512;
  shape.logit_cap = 30;
  shape.experts = 0;
  shape.per_layer_width = 256;
  shape.shared_kv_layers = 18;
  shape.wide_shared_layers = shape.values_are_keys = false;
}

void ministral_3(ModelShape& shape) {
  set_yarn(shape, 16, 16384);
}

constexpr Published published[] = {
    {"qwen3-0.6b", "qwen3", 28, 1024, 3072, 16, 8, 128, 151936, true, 1e6},
    {"qwen3-4b", "qwen3", 36, 2560, 9728, 32, 8, 128, 151936, true, 1e6},
    {"qwen3-14b", "qwen3", 40, 5120, 17408, 40, 8, 128, 151936, false, 1e6},
    {"bonsai-1.7b", "qwen3", 28, 2048, 6144, 16, 8, 128, 151669, true, 1e6},
    {"bonsai-8b", "qwen3", 36, 4096, 12288, 32, 8, 128, 151669, false, 1e6},
    {"llama-2-7b", "llama", 32, 4096, 11008, 32, 32, 128, 32000, false, 1e4},
    {"bonsai-27b", "qwen35", 64, 5120, 17408, 24, 4, 256, 248320, false, 1e7, qwen_hybrid<48>},
    {"qwen3.5-0.8b", "qwen35", 24, 1024, 3584, 8, 2, 256, 248320, true, 1e7, qwen_hybrid<16>},
    {"qwen3-30b-a3b", "qwen3moe", 48, 2048, 6144, 32, 4, 128, 151936, false, 1e6, qwen3_30b},
    {"qwen3.5-35b-a3b", "qwen35moe", 40, 2048, 0, 16, 2, 256, 248320, false, 1e7, qwen_hybrid<32, 256, 8>},
    {"qwen3-next-80b-a3b", "qwen3next", 48, 2048, 5120, 16, 2, 256, 151936, false, 1e7, qwen_hybrid<32, 512, 10>},
    {"deepseek-v2-lite", "deepseek2", 27, 2048, 10944, 16, 16, 128, 102400, false, 1e4, deepseek_v2_lite},
    {"gpt-oss-20b", "gpt-oss", 24, 2880, 2880, 64, 8, 64, 201088, false, 1.5e5, gpt_oss_20b},
    {"gemma-3-4b", "gemma3", 34, 2560, 10240, 8, 4, 256, 262144, true, 1e6, gemma_3_4b},
    {"gemma-4-e4b", "gemma4", 42, 2560, 10240, 8, 2, 256, 262144, true, 1e6, gemma_4_e4b},
    {"ministral-3-3b", "mistral3", 26, 3072, 9216, 32, 8, 128, 131072, true, 1e6, ministral_3},
};

ModelShape dimensions_of(const Published& model) {
  ModelShape shape{.layers = model.layers,
                   .width = model.width,
                   .feed_forward = model.feed_forward,
                   .heads = model.heads,
                   .kv_heads = model.kv_heads,
                   .head_size = model.head_size,
                   .vocabulary = model.vocabulary,
                   .tied = model.tied,
                   .rope_base = model.rope_base};
  if (model.more != nullptr) model.more(shape);
  return shape;
}

// Published files of 4 and 5 bits keep the output matrix in Q6_K. The _M mixes do so for the value and down matrices
// in the first and last eighths of the layers that have them, and in every third layer between.
bool stays_fine(const std::string& matrix, int layer, std::string_view type, const ModelShape& shape) {
  if (!type.starts_with("Q4") && !type.starts_with("Q5")) return false;
  if (shape.tied ? matrix.ends_with("token_embd") : matrix == "output") return true;
  const bool values = matrix == "attn_v" || matrix == "attn_qkv";
  if (!type.ends_with("_M") || (!values && !matrix.starts_with("ffn_down"))) return false;
  const int layers = values && shape.architecture == "gemma4" ? shape.caching_layers() : shape.layers + shape.mtp;
  const int eighth = layers / 8;
  return layer < eighth || layer >= 7 * layers / 8 || (layer - eighth) % 3 == 2;
}

std::string format_in_mix(const std::string& matrix, int layer, std::string_view type, const ModelShape& shape) {
  if (matrix == "per_layer_model_proj" && !type.starts_with("F")) return "BF16";  // never quantised
  if (type == "MXFP4" && shape.architecture == "gpt-oss" && !matrix.ends_with("_exps")) return "Q8_0";
  return stays_fine(matrix, layer, type, shape) ? "Q6_K" : shape.formats[0];
}

}  // namespace

std::string synth_shapes() {
  std::string names;
  for (const Published& each : published) names += std::format("{}{}", names.empty() ? "" : " ", each.name);
  return names;
}

std::string synth_types() {
  std::string names = "Q4_K_M Q5_K_M";
  for (const Format* format : formats()) names += std::format(" {}", format->name);
  return names;
}

ModelShape published_shape(std::string_view name, std::string_view type, const SynthOptions& options) {
  const Published& model = *std::ranges::find(published, name, &Published::name);
  ModelShape shape = options.tiny ? ModelShape{} : dimensions_of(model);
  shape.architecture = model.architecture;
  shape.formats = {std::string(type.substr(0, type.size() - (type.ends_with("_K_M") ? 2 : 0)))};
  shape.mtp = options.mtp;
  if (options.layers > 0) shape.layers = options.layers;
  shape.interval = std::clamp(shape.layers, 2, shape.interval);  // a shortened model keeps both kinds of layer
  shape.format_of = [shape, type = std::string(type)](const std::string& matrix, int layer) {
    return format_in_mix(matrix, layer, type, shape);
  };
  if (options.tiny) return shape;
  shape.edit = [&model](gguf::Metadata& metadata) {
    metadata.values["general.name"] = gguf::Value::text(std::format("{} (random weights)", model.name));
    metadata.values[std::format("{}.context_length", model.architecture)] = gguf::Value::u32(32768);
  };
  return shape;
}

}  // namespace ochre
