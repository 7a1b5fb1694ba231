#include "tools/mixes.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "gguf/file_type.h"

namespace ochre {
namespace {

bool contains_any(std::string_view name, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return name.find(word) != std::string_view::npos; });
}

bool holds_values(const gguf::Tensor& matrix) {
  return contains_any(matrix.name, {"attn_v.weight", "attn_qkv.weight", "attn_qkv_gate.weight", "attn_kv_b.weight"});
}

// The first and last eighths, and every third between.
bool is_sensitive(int64_t index, int64_t count) {
  return index < count / 8 || index >= 7 * count / 8 || (index - count / 8) % 3 == 2;
}

// That of the first layer, if each has its own. Zero if the file has none.
int64_t setting(const gguf::Metadata& metadata, std::string_view suffix) {
  const auto found = metadata.values.find(std::format("{}.{}", metadata.text("general.architecture", ""), suffix));
  if (found == metadata.values.end()) return 0;
  const auto* each = std::get_if<std::vector<int64_t>>(&found->second.data);
  return std::clamp<int64_t>(each != nullptr && !each->empty() ? each->front() : metadata.integer(found->first), 0,
                             1 << 24);
}

}  // namespace

std::vector<Mix> mixes() {
  std::vector<Mix> all;
  for (const Format* format : formats()) {
    if (!format->is_writable()) continue;
    if (format->name != "Q3_K" && format->name != "Q4_K" && format->name != "Q5_K")
      all.push_back({format->name, format});
    for (const gguf::FileType& recipe : gguf::file_types()) {
      if (format->type().fork.empty() && recipe.main_type == format->name && recipe.name != format->name)
        all.push_back({recipe.name, format});
    }
  }
  all.push_back({"COPY", nullptr});
  return all;
}

Mix find_mix(std::string_view name) {
  const auto upper = [](unsigned char letter) { return std::toupper(letter); };
  std::string_view wanted = name;
  for (const gguf::FileType& recipe : gguf::file_types()) {
    if (name != std::to_string(recipe.number)) continue;
    wanted = recipe.name;
    break;
  }
  std::string names;
  for (const Mix& mix : mixes()) {
    const std::string_view alias = mix.name.ends_with("_K_M") ? mix.main->name : mix.name;
    for (const std::string_view spelling : {mix.name, alias}) {
      if (std::ranges::equal(spelling, wanted, {}, upper, upper)) return mix;
    }
    names += std::format(" {}", mix.name);
  }
  throw Error("ochre cannot write the type '{}'; choose one of{}", name, names);
}

bool is_quantisable(const gguf::Tensor& tensor) {
  return tensor.rows() > 1 && tensor.name.ends_with("weight") && find_format(tensor.type->name) != nullptr &&
         !contains_any(tensor.name,
                       {"_norm.weight", "ffn_gate_inp", "ssm_conv1d", "shortconv.conv", "per_layer_model_proj", "altup",
                        "laurel", "position_embd", "token_types", "patch_embd", "patch_merger"});
}

int layer_of(std::string_view tensor) {
  constexpr std::string_view start = "blk.";
  int layer = -1;
  if (tensor.starts_with(start)) std::from_chars(tensor.data() + start.size(), tensor.data() + tensor.size(), layer);
  return layer;
}

Mixer::Mixer(const gguf::File& file, Mix mix, bool has_importance)
    : mix_(mix),
      has_importance_(has_importance),
      is_tied_(file.find("output.weight") == nullptr),
      layers_(setting(file.metadata, "block_count")),
      experts_(setting(file.metadata, "expert_count")) {
  const int64_t key_heads = setting(file.metadata, "attention.head_count_kv");
  heads_to_a_key_ = key_heads == 0 ? 1 : setting(file.metadata, "attention.head_count") / key_heads;
  for (const gguf::Tensor& tensor : file.tensors) {
    if (holds_values(tensor)) value_layers_.push_back(layer_of(tensor.name));
  }
  std::ranges::sort(value_layers_);
}

bool Mixer::is_embedding(const gguf::Tensor& matrix) const {
  return matrix.name == "token_embd.weight" || matrix.name == "per_layer_token_embd.weight";
}

bool Mixer::is_output(const gguf::Tensor& matrix) const {
  return matrix.name == "output.weight" || (is_tied_ && is_embedding(matrix));
}

const Format& Mixer::choose(const gguf::Tensor& matrix) const {
  const Layout main = layout_of(mix_.main->layout);
  if (main.is_plain()) return *mix_.main;
  const int layer = layer_of(matrix.name);
  std::string_view name;
  if (is("MXFP4_MOE")) {
    if (matrix.rows() == matrix.shape[1]) name = "Q8_0";
  } else if (is_output(matrix)) {
    if (main.bits < 8 || main.is_sparse) name = "Q6_K";
  } else if (is_embedding(matrix)) {
    name = for_embedding();
  } else if (experts_ == 8 && (holds_values(matrix) || matrix.name.ends_with("attn_k.weight"))) {
    if (main.bits < 8) name = "Q8_0";
  } else if (holds_values(matrix)) {
    name = for_values(layer);
    // These are a small share of a 70B model.
    const std::string_view chosen = name.empty() ? mix_.main->name : name;
    if (layers_ == 80 && experts_ == 0 && heads_to_a_key_ == 8 && (chosen == "Q3_K" || chosen == "Q4_K")) name = "Q5_K";
  } else if (matrix.name.ends_with("attn_output.weight")) {
    name = for_attention_output();
  } else if (contains_any(matrix.name, {"ffn_down"})) {
    name = for_down(layer);
  }
  return name.empty() ? *mix_.main : *find_format(name);
}

bool Mixer::is(std::string_view names) const {
  return contains_any(std::format(" {} ", names), {std::format(" {} ", mix_.name)});
}

std::string_view Mixer::for_embedding() const {
  if (layout_of(mix_.main->layout).is_sparse) return "Q6_K";
  return is("Q2_0 TQ1_0 TQ2_0") ? "Q4_K" : "";
}

std::string_view Mixer::for_values(int layer) const {
  const int64_t index = std::ranges::lower_bound(value_layers_, layer) - value_layers_.begin();
  const bool is_narrow = heads_to_a_key_ >= 4;
  if (is("Q2_K Q2_K_S") && is_narrow) return "Q4_K";
  if (is("Q2_K")) return "Q3_K";
  if (is("Q3_K_M")) return index < 2 ? "Q5_K" : "Q4_K";
  if (is("Q3_K_L") || (is("IQ4_NL IQ4_XS") && is_narrow) || (is("Q4_K_S") && index < 4)) return "Q5_K";
  return is("Q4_K_M Q5_K_M") && is_sensitive(index, std::ssize(value_layers_)) ? "Q6_K" : "";
}

std::string_view Mixer::for_attention_output() const {
  if (experts_ == 8) return is("Q2_K Q3_K_S Q3_K_M Q4_K_S Q4_K_M IQ4_NL IQ4_XS") ? "Q5_K" : "";
  return is("Q2_K") ? "Q3_K" : is("Q3_K_M") ? "Q4_K" : is("Q3_K_L") ? "Q5_K" : "";
}

std::string_view Mixer::for_down(int layer) const {
  if (is("Q2_K")) return "Q3_K";
  if (is("Q3_K_M")) return layer < layers_ / 16 ? "Q5_K" : "Q4_K";
  if (is("Q3_K_L")) return "Q5_K";
  if (is("Q4_K_M Q5_K_M")) return is_sensitive(layer, layers_) ? "Q6_K" : "";
  if (layer >= layers_ / 8) return "";
  if (is("Q2_K_S")) return "Q4_K";
  if (is("Q4_K_S") || (is("IQ4_NL IQ4_XS") && !has_importance_)) return "Q5_K";
  return !has_importance_ ? "" : is("Q4_0") ? "Q4_1" : is("Q5_0") ? "Q5_1" : "";
}

}  // namespace ochre
