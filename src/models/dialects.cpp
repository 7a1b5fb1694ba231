#include "models/dialects.h"

#include <algorithm>
#include <format>

#include "base/error.h"
#include "models/views.h"

namespace ochre {
namespace {

struct Renaming {
  std::string_view theirs;
  std::string_view common;
};

// Ollama's names. Those of tensors are endings.
constexpr Renaming keys[] = {
    {"rope.global.freq_base", "rope.freq_base"},
    {"rope.local.freq_base", "rope.freq_base_swa"},
    {"rope.scaling.beta_fast", "rope.scaling.yarn_beta_fast"},
    {"rope.scaling.beta_slow", "rope.scaling.yarn_beta_slow"},
    {"rope.scaling.mscale_all_dim", "rope.scaling.yarn_log_multiplier"},
    {"rope.scaling_beta", "attention.temperature_scale"},
};
constexpr Renaming tensor_renamings[] = {{".ssm_dt", ".ssm_dt.bias"},
                                         {".ffn_gate_inp.per_expert_scale", ".ffn_down_exps.scale"}};
constexpr Renaming gptoss_renamings[] = {{".attn_out.weight", ".attn_output.weight"},
                                         {".attn_out.bias", ".attn_output.bias"},
                                         {".attn_sinks", ".attn_sinks.weight"},
                                         {".ffn_norm.weight", ".post_attention_norm.weight"}};
constexpr std::string_view other_senses[] = {"v.", "a.", "mm.", "model.vision_tower."};

// Ollama's files leave out what all of Gemma 3 shares. llama.cpp's always have the epsilon, and never `rope.local`.
void complete_gemma3(gguf::Metadata& metadata) {
  using gguf::Value;
  if (metadata.has("gemma3.attention.layer_norm_rms_epsilon") && !metadata.has("gemma3.rope.local.freq_base")) return;
  // Its early files of the 1B also state a cap that the model does not have.
  if (metadata.integer("gemma3.block_count") == 26) metadata.values.erase("gemma3.final_logit_softcapping");
  const bool is_long = metadata.integer("gemma3.context_length") >= 131072;
  metadata.values.insert({{"gemma3.attention.layer_norm_rms_epsilon", Value::f32(1e-6F)},
                          {"gemma3.rope.freq_base", Value::f32(1e6F)},
                          {"gemma3.rope.scaling.factor", Value::f32(is_long ? 8 : 1)}});
}

void rename_tensor(gguf::Tensor& tensor, std::span<const Renaming> renamings) {
  for (const Renaming& name : renamings) {
    if (!tensor.name.ends_with(name.theirs)) continue;
    tensor.name.replace(tensor.name.size() - name.theirs.size(), name.theirs.size(), name.common);
  }
}

// Ollama's name for gpt-oss. Its first files alternate the rows of the experts' gate and up matrices.
void normalize_gptoss(gguf::File& file) {
  constexpr std::string_view fused_name = "ffn_gate_up_exps";
  file.metadata.values.emplace("gptoss.rope.scaling.type", gguf::Value::text("yarn"));
  for (gguf::Tensor& tensor : std::exchange(file.tensors, {})) {
    rename_tensor(tensor, gptoss_renamings);
    const size_t offset = tensor.name.find(fused_name);
    if (offset == std::string::npos) {
      file.tensors.push_back(std::move(tensor));
      continue;
    }
    if (tensor.name.ends_with(".bias") && tensor.type->block_weights == 1) tensor.shape = {1, tensor.elements()};
    if (tensor.rows() % 2 != 0) {
      throw Error("{}: the tensor '{}' has {} rows, which are not pairs of gate and up rows; download it again",
                  file.path.string(), tensor.name, tensor.rows());
    }
    for (int parity = 0; const std::string_view name : {"ffn_gate_exps", "ffn_up_exps"})
      file.tensors.emplace_back(select_alternate_rows(tensor, parity++)).name.replace(offset, fused_name.size(), name);
  }
}

}  // namespace

gguf::File in_common_dialect(const gguf::File& file, std::vector<std::string>& notes) {
  const std::string prefix = file.metadata.text("general.architecture") + ".";
  gguf::File common{file.path, file.version, {file.metadata.origin}};
  auto& values = common.metadata.values;
  for (const auto& entry : file.metadata.values) {
    if (entry.first.starts_with(prefix) || entry.first.starts_with("prism.")) values.insert(entry);
  }
  for (const Renaming& key : keys) {
    const auto found = values.find(prefix + std::string(key.theirs));
    if (found != values.end()) values.emplace(prefix + std::string(key.common), found->second);
  }
  if (prefix == "gemma3.") complete_gemma3(common.metadata);

  int left_out = 0;
  for (gguf::Tensor tensor : file.tensors) {
    // Ollama's early form of the head for guessing ahead, which plain decoding does not need.
    if (tensor.name.starts_with("mtp.")) continue;
    // These calibrate an FP8 KV cache, and no other cache type depends on them.
    if (tensor.name.ends_with(".attn_k.k_scale") || tensor.name.ends_with(".attn_v.v_scale")) continue;
    if (std::ranges::any_of(other_senses, [&](std::string_view start) { return tensor.name.starts_with(start); })) {
      ++left_out;
      continue;
    }
    rename_tensor(tensor, tensor_renamings);
    common.tensors.push_back(std::move(tensor));
  }
  if (prefix == "gptoss.") normalize_gptoss(common);
  std::ranges::sort(common.tensors, {}, &gguf::Tensor::name);
  if (left_out > 0) {
    notes.push_back(std::format("{}: skipping {} tensors for images or sound, since ochre reads only text",
                                file.path.string(), left_out));
  }
  return common;
}

}  // namespace ochre
