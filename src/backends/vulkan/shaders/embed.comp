#version 460
// A thread has 16 columns. The grid is columns by slots.
#define ARGUMENTS EmbedArguments
#include "common.glsl"
#include "weights.glsl"

void main() {
  prepare_tables(arguments.points);
  const int width = arguments.width;
  const int column = 16 * (group_x() * threads + thread_index());
  if (column >= width) return;
  const int token = SlotsIn(arguments.slots).at[group_y()].token;
  const Strip strip = load_strip(
      packed_row(arguments.table, divide_up(width, block_weights), over(token, band_rows), modulo(token, band_rows)),
      column);
  [[unroll]] for (int quad = 0; quad < 4; ++quad) {
    precise vec4 values = weights_of(strip, quad) * arguments.scale;
    store_four(arguments.to, group_y() * width, column + 4 * quad, width, values);
  }
}
