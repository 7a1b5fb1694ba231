#pragma once

#include "backends/gpu/kernels/arguments.h"
#include "backends/gpu/kernels/weights.h"

namespace ochre::gpu {

// One workgroup for each slot, and one thread for each group of weights.
template <LayoutId id>
DEVICE void embed(const EmbedArguments& arguments) {
  constexpr Packing packing = packing_of(id);
  const int slot = group_index();
  const int width = arguments.width;
  const Token token = arguments.slots[slot].token;
  const PackedRow<id> row(arguments.bands, divide_up(width, block_weights), token / band_rows, token % band_rows);
  float* output = arguments.output + int64_t{slot} * width;
  for (int first = thread_index() * group_weights; first < width; first += common_threads * group_weights) {
    const unsigned in_block = first % block_weights / group_weights;
    const Group<id> group = row.load_group(first / block_weights, in_block);
    const BlockScales<id> scales = row.load_scales(first / block_weights);
#pragma unroll
    for (int i = 0; i < group_weights; ++i) {
      float weight;
      if constexpr (packing.is_integer()) {
        const int code = group.codes(scales, in_block, i / 4) >> 8 * (i % 4) & 0xFF;
        weight =
            scales.slope(in_block, i / 16) * (packing.step * code - group.code_zero) - scales.offset(in_block, i / 16);
      } else if constexpr (packing.is_small_float()) {
        weight = scales.slope(in_block, 0) * group.halves(in_block, i / 4)[i % 4];
      } else {
        weight = group.real(i);
      }
      if (first + i < width) output[first + i] = weight * arguments.scale;
    }
  }
}

}  // namespace ochre::gpu
