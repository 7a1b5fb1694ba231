#pragma once

#include <string_view>
#include <vector>

#include "base/file.h"
#include "gguf/metadata.h"
#include "gguf/tensor.h"

namespace ochre::gguf {

// A validated model file, or all the parts of a split one. Tensor data stays on disk.
struct File {
  Path path;
  uint32_t version = 0;
  Metadata metadata;
  std::vector<Tensor> tensors;  // sorted by name

  const Tensor* find(std::string_view name) const;
  uint64_t tensor_bytes() const;
  uint64_t parameters() const;
};

// For a split model, `path` may be any of its parts.
File read(const Path& path);

}  // namespace ochre::gguf
