#version 460
// The grid is stretches of whole blocks by slots. A thread has four columns.
#define ARGUMENTS HadamardArguments
#include "common.glsl"
#include "stage.glsl"
#include "workgroup.glsl"

shared float values[4 * threads];

float normed(int from, int column) {
  const int head = over(column, arguments.head_size);
  const int source = modulo(head, arguments.turns) * over(arguments.norm.width, arguments.turns) +
                     over(head, arguments.turns) * arguments.head_size + modulo(column, arguments.head_size);
  return Floats(arguments.from).at[from + source] * item_or(arguments.norm.weights, source, 1.0, arguments.signs);
}

void main() {
  const NormWeights norm = arguments.norm;
  const int own = 4 * thread_index();
  const int column = 4 * group_x() * threads + own;
  const int start = group_y() * norm.width;
  const vec4 signs = fetch_four(arguments.signs, 0, column, norm.width);
  [[unroll]] for (int i = 0; i < 4; ++i)
    values[own + i] = normed(start, min(column + i, norm.width - 1)) * (arguments.undoes != 0 ? 1 : signs[i]);
  float squares = 0;
  for (int at = own; at < norm.width && norm.weights != 0; at += 4 * threads)
    squares += squares_of(load_four(arguments.from, start, at, norm.width));
  const float scale = inverse_root(norm, workgroup_sum(squares)) * inversesqrt(float(arguments.block));
  for (int gap = 1; gap < arguments.block; gap *= 2) {
    [[unroll]] for (int i = 0; i < 2; ++i) {
      const int pair = i * threads + thread_index();
      const int low = 2 * pair - (pair & gap - 1);
      const float difference = values[low] - values[low + gap];
      values[low] += values[low + gap];
      values[low + gap] = difference;
    }
    barrier();
  }
  vec4 four;
  [[unroll]] for (int i = 0; i < 4; ++i)
    four[i] = column + i < norm.width ? values[own + i] * scale * (arguments.undoes != 0 ? signs[i] : 1) : 0;
  store_four(arguments.to, start, column, norm.width, four);
  stage_if_wanted(arguments.next, group_y(), column, four);
}
