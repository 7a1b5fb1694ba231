#pragma once

// Preparing activations for a prompt product.
#include "backends/gpu/kernels/stage.h"

namespace ochre::gpu {

// One workgroup for each slot. It reads the slot twice: for its size, then to convert it.
DEVICE void narrow(const NarrowArguments& arguments) {
  constexpr int runs = common_threads / 32;
  struct Totals {
    float squares[runs];
    uint32_t largest[runs];
  };
  auto& totals = shared<Totals>();
  const int64_t slot = group_index();
  const int width = arguments.width;
  const int padded = round_up(width, block_weights);
  const float* input = arguments.input + arguments.runs.offset(slot);
  const auto weight = [&](int column) { return arguments.norm != nullptr ? arguments.norm[column] : 1.0F; };

  float squares = 0;
  uint32_t largest = 0;
#pragma unroll 8
  for (int column = thread_index(); column < width; column += common_threads) {
    const float value = input[column];
    squares = fused(value, value, squares);
    largest = larger(largest, magnitude_bits(value * weight(column)));
  }
  squares = reduce_32(squares, plus);
  largest = reduce_32(largest, larger);
  if (thread_index() % 32 == 0) {
    totals.squares[thread_index() / 32] = squares;
    totals.largest[thread_index() / 32] = largest;
  }
  barrier();
  squares = 0;
#pragma unroll
  for (int run = 0; run < runs; ++run) {
    squares += totals.squares[run];
    largest = larger(largest, totals.largest[run]);
  }

  const HalfRange range(largest);
  const auto narrowed = [&](int column) {
    return column < width ? input[column] * weight(column) * range.inverse : 0.0F;
  };
  auto* output = reinterpret_cast<HalfPair*>(arguments.output.halves + slot * padded);
#pragma unroll 4
  for (int column = 2 * thread_index(); column < padded; column += 2 * common_threads) {
    output[column / 2] = half_pair(narrowed(column), narrowed(column + 1));
  }
  if (thread_index() == 0) {
    const float root = arguments.norm != nullptr ? __builtin_sqrtf(squares / width + arguments.epsilon) : 1;
    arguments.output.scales[slot] = range.scale / root;
  }
}

}  // namespace ochre::gpu
