#version 460
// Joins the splits of decode attention. The grid is groups of 32 outputs by slots. Each 32 threads join every eighth
// split into a bundle, and then the first 32 join the bundles.
#define ARGUMENTS AttendArguments
#include "common.glsl"
#include "cache.glsl"
#include "stage.glsl"

// A softmax over some keys, before its division: the highest score, the total weight, and the weighted sum.
shared vec3 bundles[8][32];
shared float outputs[32];

vec3 joined(vec3 partials[8]) {
  vec3 all = vec3(lowest, 0, 0);
  [[unroll]] for (int i = 0; i < 8; ++i) all.x = max(all.x, partials[i].x);
  [[unroll]] for (int i = 0; i < 8; ++i) all.yz = fma(partials[i].yz, vec2(exp2(partials[i].x - all.x)), all.yz);
  return all;
}

void main() {
  const int thread = thread_index();
  const int slot = group_y();
  const int size = attention.value_size;
  const int width = attention.heads * size;
  const int column = min(32 * group_x() + (thread & 31), width - 1);
  const int head = over(column, size);
  const int position = position_of(slot);
  const int count = divide_up(seen_pages(position), split_pages(position, arguments.splits));
  const float gate = output_gate(slot, column);
  const int first_staged = 32 * group_x() + 4 * (thread & 7);
  const vec4 next_weights = weights_of(arguments.next.norm, first_staged);

  vec3 partials[8];
  [[unroll]] for (int i = 0; i < 8; ++i) {
    const int split = 8 * i + (thread >> 5);
    const int entry = (slot * attention.heads + head) * arguments.splits + min(split, count - 1);
    const vec3 partial = vec3(FloatPairsIn(arguments.partial_scores).at[entry],
                              FloatsIn(arguments.partial_values).at[entry * size + column - head * size]);
    partials[i] = split < count ? partial : vec3(lowest, 0, 0);
  }
  bundles[thread >> 5][thread & 31] = joined(partials);
  barrier();
  if (thread < 32) {
    [[unroll]] for (int i = 0; i < 8; ++i) partials[i] = bundles[i][thread];
    const vec3 all = joined(partials);
    const bool inside = 32 * group_x() + thread < width;
    const float value = inside ? all.z * inverse_total(head, all.x, all.y) * gate : 0;
    if (inside) Floats(arguments.to).at[slot * width + column] = value;
    outputs[thread] = value;
  }
  barrier();
  if (thread >= 8 || arguments.next.blocks == 0) return;
  const int at = 4 * thread;
  stage(arguments.next, slot, first_staged, vec4(outputs[at], outputs[at + 1], outputs[at + 2], outputs[at + 3]),
        next_weights);
}
