#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"
#include "gguf/tensor.h"
#include "weights/unpacked.h"

namespace ochre {

// A GGUF tensor type that ochre runs.
struct Format {
  std::string_view name;  // of its `gguf::TensorType`
  LayoutId layout;
  // Reads one block, or one strip if a block is shorter. A row scale is already set. Null for plain floats.
  void (*unpack_block)(const uint8_t* block, const Fields& into);
  // Writes one block quickly, by plain rounding. Random weights of most layouts need it; see `random_blocks`.
  void (*encode_block)(const float* weights, uint8_t* block);
  // The reverse of `unpack_block`.
  void (*pack_block)(const Fields& from, uint8_t* block);
  // Finds the fields of one block with the least error, for `pack_block`. `importance` may be null.
  void (*search_block)(const float* weights, const float* importance, const Fields& into);

  bool is_writable() const { return encode_block != nullptr || search_block != nullptr; }
  const gguf::TensorType& type() const;

  // These take a whole number of blocks. `factor` is that of their row in its tensor.
  void unpack(std::span<const std::byte> blocks, Unpacked& into, float factor = 1) const;
  void decode(std::span<const std::byte> blocks, std::span<float> weights, float factor = 1) const;
  // `importance` is empty, or has the cost of an error in each weight. Without it, plain rounding is preferred.
  void encode(std::span<const float> weights, std::span<std::byte> blocks,
              std::span<const float> importance = {}) const;
};

std::span<const Format* const> formats();
// By name, in any letter case; null if ochre does not run it.
const Format* find_format(std::string_view name);
// Throws an Error that names the file, the tensor and its type if ochre does not run it.
const Format& format_of(const gguf::Tensor& tensor);

// The format itself, or what stands in for it where rows are not whole blocks. These are llama.cpp's choices.
const Format& fitting_format(const Format& format, int64_t columns);

// Whether each span's scale, and its minimums' if it has them, is fp16. A row's factor is then rounded into them.
constexpr bool has_half_scales(const Layout& layout) {
  return !layout.is_plain() && (layout.scale == Scale::half || layout.has_min());
}

// Throws an Error if the file is of a dialect whose Q2_0 blocks have the same size, but their scale last.
void refuse_scale_last(const gguf::Metadata& metadata);
// Throws an Error that names the tensor if some weights of it are not finite, or too large for the format.
void require_storable(std::span<const float> weights, const gguf::Tensor& source, const Format& format);

// Fills `weights`, a whole number of rows, each times its factor. `blocks` is room to work in.
void decode_rows(const gguf::Tensor& tensor, int64_t first_row, std::vector<std::byte>& blocks,
                 std::span<float> weights);
// A whole tensor as floats. For vectors and tests.
std::vector<float> read_floats(const gguf::Tensor& tensor);

}  // namespace ochre
