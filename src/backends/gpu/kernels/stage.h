#pragma once

// Preparing activations for a decode product.
#include "backends/gpu/arch/arch.h"
#include "backends/gpu/kernels/arguments.h"

namespace ochre::gpu {

// Magnitudes compare as integers in the same order, with NaN above all, so a fault is never rounded away.
DEVICE uint32_t magnitude_bits(float value) {
  return as<uint32_t>(value) & 0x7FFFFFFF;
}

// A power of two that brings the largest magnitude between 2^14 and 2^15, which leaves small halves the most room.
struct HalfRange {
  float scale;
  float inverse;

  DEVICE explicit HalfRange(uint32_t largest) {
    const uint32_t exponent = larger(largest >> 23, 15U) - 14;
    scale = as<float>(exponent << 23);
    inverse = as<float>((254 - exponent) << 23);
  }
};

// Apart from `stage` so that a kernel can start this load early.
DEVICE float norm_weight(const Staged& staged, int column) {
  return staged.norm != nullptr && column < staged.width ? staged.norm[column] : 1.0F;
}

// 32 neighbouring lanes call this with the 32 columns of one group. Columns past the width pass zero.
DEVICE void stage(const Staged& staged, int slot, int column, float value, float weight) {
  constexpr float least_magnitude = 1e-30F;  // keeps the inverse finite
  constexpr float rounder = 0x1.8p23F;       // adding it leaves the nearest integer in the low bits
  const unsigned blocks = divide_up(static_cast<unsigned>(staged.width), block_weights);
  const float weighted = value * weight;
  const float squares = reduce_32(value * value, plus);
  const auto largest = as<float>(larger(largest_32(magnitude_bits(weighted)), as<uint32_t>(least_magnitude)));
  const auto code = static_cast<int8_t>(as<uint32_t>(fused(weighted, 127 * reciprocal(largest), rounder)));
  const int sum = sum_32(code);

  const unsigned at = slot * blocks * block_weights + column;
  StagedBlock& block = staged.blocks[at / block_weights];
  block.codes[at % block_weights] = code;
  staged.values[at] = weighted;
  if (at % group_weights == 0) {
    block.scales[at / group_weights % block_groups] = largest * (1.0F / 127);
    block.sums[at / group_weights % block_groups] = sum;
    staged.squares[at / group_weights] = squares;
  }
}

// One over the slot's root mean square, or 1 with no norm. 32 neighbouring lanes call it together.
DEVICE float norm_factor(const Staged& staged, int slot) {
  if (staged.norm == nullptr) return 1;
  const unsigned blocks = divide_up(static_cast<unsigned>(staged.width), block_weights);
  const auto* squares = reinterpret_cast<const Vector<float, 4>*>(staged.squares) + slot * blocks;
  float total = 0;
#pragma unroll 2
  for (unsigned block = thread_index() % 32; block < blocks; block += 32) {
    const Vector<float, 4> four = squares[block];
    total += (four.x + four.y) + (four.z + four.w);
  }
  return inverse_sqrt(fused(reduce_32(total, plus), reciprocal(staged.width), staged.epsilon));
}

// For a buffer whose writer could not stage it. One thread for each column.
DEVICE void stage_buffer(const StageArguments& arguments) {
  const Staged& staged = arguments.staged;
  const int groups_per_slot = divide_up(staged.width, common_threads);
  const int slot = group_index() / groups_per_slot;
  const int column = group_index() % groups_per_slot * common_threads + thread_index();
  if (column >= round_up(staged.width, group_weights)) return;
  const int source = arguments.sources != nullptr ? arguments.sources[slot] : slot;
  const float value = column < staged.width ? arguments.input[arguments.runs.offset(source) + column] : 0;
  stage(staged, slot, column, value, norm_weight(staged, column));
}

}  // namespace ochre::gpu
