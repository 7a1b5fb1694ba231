#version 460
// Gives the output the experts' biases, the shared result, and in a prompt the experts' own, in the order of their
// rank. The grid is columns by slots.
#define ARGUMENTS MixArguments
#include "common.glsl"

void main() {
  const int slot = group_y();
  const int width = arguments.width;
  const int column = 4 * (group_x() * threads + thread_index());
  if (column >= width) return;
  vec4 sum = arguments.adds != 0 ? load_four(arguments.to, slot * width, column, width) : vec4(0);
  if (arguments.sums != 0) sum += load_four(arguments.sums, slot * width, column, width);
  if (arguments.shared_result != 0) {
    sum += sigmoid(FloatsIn(arguments.shared_scores).at[slot * arguments.score_width]) *
           load_four(arguments.shared_result, slot * width, column, width);
  }
  for (int i = slot * arguments.used; i < (slot + 1) * arguments.used; ++i) {
    const Picked pick = PicksIn(arguments.picks).at[i];
    vec4 result = arguments.results != 0 ? load_four(arguments.results, i * width, column, width) : vec4(0);
    if (arguments.biases != 0) result += load_four(arguments.biases, pick.expert * width, column, width);
    sum += pick.weight * result;
  }
  store_four(arguments.to, slot * width, column, width, sum);
}
