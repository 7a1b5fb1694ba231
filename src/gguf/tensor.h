#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace ochre::gguf {

// How much room a type takes in a file. What its bytes mean is the business of `weights`.
struct TensorType {
  std::string_view name;
  uint32_t id;
  int block_weights;
  int block_bytes;
  std::string_view fork;  // empty for upstream's types

  uint64_t bytes(uint64_t weights) const { return weights / block_weights * block_bytes; }
};

// Those of `types.h`, and a few that hold no weights.
std::span<const TensorType> tensor_types();
// By name, in any letter case; null if there is none.
const TensorType* find_type(std::string_view name);

struct Tensor {
  std::string name;
  std::vector<int64_t> shape;  // contiguous dimension first; never empty
  const TensorType* type = nullptr;
  std::shared_ptr<const InputFile> file;
  uint64_t offset = 0;  // from the start of `file`
  // Stands in for the file in a tensor that is made from others as it is read.
  std::function<void(int64_t first_row, std::span<std::byte> into)> derive;
  // Multiplies each row's weights, where the type leaves a scale to another tensor. May be empty.
  std::function<float(int64_t row)> factors;

  float factor(int64_t row) const { return factors ? factors(row) : 1; }
  int64_t columns() const { return shape[0]; }
  int64_t rows() const { return elements() / columns(); }
  int64_t elements() const;
  uint64_t row_bytes() const { return type->bytes(columns()); }
  uint64_t bytes() const { return type->bytes(elements()); }

  // Fills `into`, a whole number of rows, from `first_row` on. Safe from several threads.
  void read_rows(int64_t first_row, std::span<std::byte> into) const {
    derive ? derive(first_row, into) : file->read(offset + first_row * row_bytes(), into);
  }
};

// For the matrix `X.weight`, the names `X.scale` and `X.input_scale`. The second concerns only activations.
std::vector<std::string> scale_names(const std::string& matrix);

// "[4096, 32000]".
std::string describe_shape(std::span<const int64_t> shape);

}  // namespace ochre::gguf
