#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "hub/safetensors.h"

namespace ochre::hub {

// The tensors of a folder's text model that have not been taken yet, named as if the model had no other part.
class Checkpoint {
 public:
  explicit Checkpoint(const Path& folder, bool multimodal) : folder_(folder) {
    int skipped = 0;
    for (auto& [name, tensor] : read_safetensors(folder)) {
      if (multimodal && is_media(name)) {
        ++skipped;
      } else if (!tensors_.emplace(text_name(name), tensor).second) {
        throw Error("{}: has the tensor '{}' under two names; download the model again", folder.string(), name);
      }
    }
    if (skipped > 0) log("{} tensors for images and sound are left out: the GGUF is for text only", skipped);
  }

  bool has(const std::string& name) const { return tensors_.contains(name); }
  void drop(const auto& unwanted) {
    std::erase_if(tensors_, [&](const auto& entry) { return unwanted(entry.first); });
  }

  // It must hold floats, or bytes if `packed`.
  gguf::Tensor take(const std::string& name, const std::vector<int64_t>& shape, bool packed = false) {
    auto node = tensors_.extract(name);
    if (node.empty()) throw Error("{}: the tensor '{}' is missing; download the model again", folder_.string(), name);
    const gguf::Tensor& tensor = node.mapped();
    const std::string file = tensor.file->path().string();
    if (tensor.type == nullptr || (tensor.type->block_bytes == 1) != packed) {
      throw Error("{}: the tensor '{}' is not {}; use the unquantised model", file, tensor.name,
                  packed ? "U8" : "F32, F16 or BF16");
    }
    if (tensor.shape != shape) {
      throw Error("{}: the tensor '{}' has the shape {}, but config.json implies {}; use the model's own configuration",
                  file, tensor.name, gguf::describe_shape(tensor.shape), gguf::describe_shape(shape));
    }
    return tensor;
  }

  void expect_none_left(std::string_view architecture) const {
    if (tensors_.empty()) return;
    const gguf::Tensor& tensor = tensors_.begin()->second;
    throw Error("{}: the tensor '{}' is no part of the architecture {}; choose another model",
                tensor.file->path().string(), tensor.name, architecture);
  }

 private:
  static bool is_media(std::string_view name) {
    constexpr std::string_view parts[] = {"visual.",      "vision_tower.", "vision_embedder.",      "embed_vision.",
                                          "audio_tower.", "embed_audio.",  "multi_modal_projector."};
    if (name.starts_with("model.")) name.remove_prefix(6);
    return std::ranges::any_of(parts, [&](std::string_view part) { return name.starts_with(part); });
  }

  static std::string text_name(std::string name) {
    for (const auto& [from, to] : {std::pair<std::string_view, std::string_view>{"language_model.", ""},
                                   {"model.language_model.", "model."},
                                   {"model.mtp.", "mtp."}}) {
      if (name.starts_with(from)) name.replace(0, from.size(), to);
    }
    return name;
  }

  Path folder_;
  std::map<std::string, gguf::Tensor> tensors_;
};

}  // namespace ochre::hub
