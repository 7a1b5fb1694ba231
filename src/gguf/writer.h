#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/file.h"
#include "gguf/reader.h"

namespace ochre::gguf {

// Streams a version 3 file: the header at once, then the tensors' data in the order given. Of each tensor it reads the
// name, shape and type. Nothing appears at `path` before `commit`.
class Writer {
 public:
  Writer(const Path& path, const Metadata& metadata, std::span<const Tensor> tensors);

  // Takes the next bytes of tensor data, in pieces of any size.
  void append(std::span<const std::byte> data);
  void commit();

 private:
  void pad();

  OutputFile file_;
  uint64_t alignment_;
  std::vector<uint64_t> owed_;  // bytes still to come for each tensor, last tensor first
};

}  // namespace ochre::gguf
