#version 460
// The grid is columns by runs. Every workgroup finds its run's length for itself.
#define ARGUMENTS BlendArguments
#include "common.glsl"
#include "stage.glsl"
#include "workgroup.glsl"

void main() {
  const NormWeights norm = arguments.norm;
  const int column = 4 * (group_x() * threads + thread_index());
  const int from = offset_of(arguments.from_runs, group_y());
  const int to = offset_of(arguments.to_runs, group_y());
  vec4 values = load_four(arguments.from, from, column, norm.width) * weights_of(norm, column);
  vec4 old = vec4(0);
  if (arguments.adds != 0 && column < norm.width) old = load_four(arguments.to, to, column, norm.width);
  if (norm.weights != 0) {
    float squares = 0;
    for (int at = 4 * thread_index(); at < norm.width; at += 4 * threads)
      squares += squares_of(load_four(arguments.from, from, at, norm.width));
    values *= inverse_root(norm, workgroup_sum(squares));
  }
  values = arguments.scale * (values + old);
  store_four(arguments.to, to, column, norm.width, values);
  stage_if_wanted(arguments.next, group_y(), column, values);
}
