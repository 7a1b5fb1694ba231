#pragma once

#include <cstddef>

#include "base/numbers.h"

namespace ochre::cpu {

constexpr int cache_line = 64;

// Rows start on cache lines, an odd number of them apart, so that a column does not crowd into one set of the cache.
inline size_t padded_stride(int width) {
  constexpr size_t line_floats = cache_line / sizeof(float);
  return (divide_up(width, line_floats) | 1) * line_floats;
}

// A vector for each row of a batch.
struct Buffer {
  float* data;
  size_t stride;

  float* row(int index) const { return data + index * stride; }
  Buffer from(int first_row, int first_column = 0) const { return {row(first_row) + first_column, stride}; }
};

}  // namespace ochre::cpu
