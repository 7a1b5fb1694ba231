#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/file.h"
#include "gguf/tensor.h"

namespace ochre::hub {

constexpr std::string_view single_weights_name = "model.safetensors";
constexpr std::string_view weights_index_name = "model.safetensors.index.json";

// The files that hold a folder's weights: those that its index names, or else the single one.
std::vector<std::string> shard_names(const Path& folder);

// The validated tensors of all shards, by name, with shapes in GGUF's order. Their data stays on disk. U8 goes by
// GGUF's type for bytes, I8. Any other tensor that is not F32, F16 or BF16 has no type.
std::map<std::string, gguf::Tensor> read_safetensors(const Path& folder);

}  // namespace ochre::hub
