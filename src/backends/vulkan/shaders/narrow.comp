#version 460
// Prepares activations for a prompt product: halves, under a power of two that brings the largest between 2^14 and
// 2^15. A workgroup reads its vector twice, for its size and then to convert it.
#define ARGUMENTS NarrowArguments
#include "common.glsl"
#include "stage.glsl"
#include "workgroup.glsl"

// Then a group takes the room of its halves, and holds its codes, their scale, and that times their sum.
layout(constant_id = 5) const bool gives_bytes = false;

void store(int quad, vec4 values) {
  if (!gives_bytes) {
    WordPairs(arguments.halves).at[quad] = uvec2(pack_halves(values.xz), pack_halves(values.yw));
    return;
  }
  const Quantised group = quantise(values);
  Words(arguments.halves).at[2 * (quad & ~7) + (quad & 7)] = group.codes;
  if ((quad & 7) == 0) FloatPairs(arguments.halves).at[quad + 4] = vec2(group.scale, group.scale * group.sum);
}

void main() {
  const NormWeights norm = arguments.norm;
  const int offset = offset_of(arguments.runs, group_y());
  const int padded = divide_up(norm.width, block_weights) * block_weights;
  float squares = 0;
  uint largest = 0;
  for (int column = 4 * thread_index(); column < norm.width; column += 4 * threads) {
    const vec4 values = load_four(arguments.from, offset, column, norm.width);
    squares += squares_of(values);
    largest = max(largest, largest_magnitude(values * weights_of(norm, column)));
  }
  squares = workgroup_sum(squares);
  const uint exponent = max(workgroup_max(largest) >> 23, 15u) - 14;
  for (int column = 4 * thread_index(); column < padded; column += 4 * threads) {
    precise vec4 values = load_four(arguments.from, offset, column, norm.width) * weights_of(norm, column) *
                          uintBitsToFloat((254 - exponent) << 23);
    store(group_y() * padded + column >> 2, values);
  }
  if (thread_index() == 0)
    Floats(arguments.scales).at[group_y()] = uintBitsToFloat(exponent << 23) * inverse_root(norm, squares);
}
