#pragma once

#include "backends/gpu/kernels/blend.h"

namespace ochre::gpu {

// One workgroup for each `hadamard_columns` of a slot, which are whole blocks.
DEVICE void hadamard(const HadamardArguments& arguments) {
  struct Memory {
    float values[hadamard_columns];
    RunSquares squares;
  };
  auto& [values, squares] = shared<Memory>();
  const unsigned width = arguments.width;
  const unsigned groups = divide_up(width, hadamard_columns);
  const int slot = group_index() / groups;
  const unsigned first = group_index() % groups * hadamard_columns;
  const float* from = arguments.from + int64_t{slot} * width;
  const float* weights = arguments.norm.weights;
#pragma unroll
  for (unsigned i = 0; i < hadamard_columns; i += common_threads) {
    const unsigned column = least(first + i + thread_index(), width - 1);
    const unsigned head = column / arguments.head_size;
    const unsigned source = head % arguments.turns * (width / arguments.turns) +
                            head / arguments.turns * arguments.head_size + column % arguments.head_size;
    values[i + thread_index()] = from[source] * (weights != nullptr ? weights[source] : 1) *
                                 (arguments.undoes != 0 ? 1 : arguments.signs[column]);
  }
  const float root = weights != nullptr ? root_mean_square(from, width, arguments.norm.epsilon, squares) : 1;
#pragma unroll 1
  for (int gap = 1;; gap *= 2) {
    barrier();
    if (gap == arguments.block) break;
#pragma unroll
    for (int i = 0; i < hadamard_columns / 2; i += common_threads) {
      const int low = 2 * (i + thread_index()) - ((i + thread_index()) & (gap - 1));
      const float difference = values[low] - values[low + gap];
      values[low] += values[low + gap];
      values[low + gap] = difference;
    }
  }
  const float scale = 1 / (root * __builtin_sqrtf(arguments.block));
#pragma unroll
  for (unsigned i = 0; i < hadamard_columns; i += common_threads) {
    const unsigned column = first + i + thread_index();
    float value = 0;
    if (column < width) {
      value = values[i + thread_index()] * scale * (arguments.undoes != 0 ? arguments.signs[column] : 1);
      arguments.to[int64_t{slot} * width + column] = value;
    }
    if (arguments.next.blocks != nullptr && column < round_up(width, group_weights))
      stage(arguments.next, slot, column, value, norm_weight(arguments.next, column));
  }
}

}  // namespace ochre::gpu
