#pragma once

#include "backends/gpu/kernels/stage.h"

namespace ochre::gpu {

using RunSquares = float[common_threads / 32];

// Every workgroup finds it for itself, with all its threads.
DEVICE float root_mean_square(const float* values, int length, float epsilon, RunSquares& squares) {
  float sum = 0;
#pragma unroll 8
  for (int i = thread_index(); i < length; i += common_threads) sum = fused(values[i], values[i], sum);
  sum = reduce_32(sum, plus);
  if (thread_index() % 32 == 0) squares[thread_index() / 32] = sum;
  barrier();
  sum = 0;
#pragma unroll
  for (const float part : squares) sum += part;
  return __builtin_sqrtf(sum / length + epsilon);
}

// One thread for each column of a run.
DEVICE void blend(const BlendArguments& arguments) {
  const int length = arguments.length;
  const unsigned run_groups = divide_up(length, common_threads);
  const int index = group_index() / run_groups;
  const int column = group_index() % run_groups * common_threads + thread_index();
  const int at = least(column, length - 1);
  const float* from = arguments.from + arguments.from_runs.offset(index);
  float* to = arguments.to + arguments.to_runs.offset(index);
  const float old = arguments.adds != 0 && column < length ? to[at] : 0;
  const float next_weight = norm_weight(arguments.next, column);
  float value = from[at];
  if (arguments.norm.weights != nullptr) {
    value *= arguments.norm.weights[at];
    value /= root_mean_square(from, length, arguments.norm.epsilon, shared<RunSquares>());
  }
  value = column < length ? arguments.scale * (value + old) : 0;
  if (column < length) to[column] = value;
  if (arguments.next.blocks != nullptr && column < round_up(length, group_weights)) {
    stage(arguments.next, index, column, value, next_weight);
  }
}

}  // namespace ochre::gpu
