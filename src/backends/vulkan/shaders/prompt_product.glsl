// Products for prompt rows. The grid is runs of slots by runs of matrix rows, so neighbours share their weights. A
// workgroup of 256 widens the weights in shared memory, 32 columns at a time, and one loop serves every layout.
// The shader that includes this supplies the arithmetic.
#include "product.glsl"
#include "weights.glsl"

layout(constant_id = 5) const int run_slots = 128;

const int line_octets = 5;  // four of a step, and one that spreads the lines over the banks
const int copies = (4 * run_slots + 255) / 256;

shared uvec4 slot_lines[run_slots * line_octets];
shared uvec4 weight_lines[prompt_rows * line_octets];
shared int output_offsets[run_slots];
shared float output_scales[run_slots];
shared float results[2048];  // on their way out

Place place;
int matrix;
int slot_count;  // in this run

uvec4 widened(Strip strip, int octet);
void clear_sums();
void multiply_step();
void store_sums();

// Finishes `count` sums, at most eight. For the slot, the row within the workgroup, and the index in `results`, `first`
// gives the first sum's and `stride` the step to the next. The loads go first, so that they wait together.
void store_results(ivec3 first, ivec3 stride, int count) {
  first.y += place.run * prompt_rows;
  const ivec2 last = ivec2(slot_count, place.part.rows) - 1;
  float biases[8];
  float others[8];
  [[unroll]] for (int i = 0; i < 8; ++i) biases[i] = others[i] = 0;
  if (place.part.bias != 0) {
    [[unroll]] for (int i = 0; i < rolled(count); ++i)
      biases[i] = FloatsIn(place.part.bias).at[matrix * place.part.rows + min(first.y + i * stride.y, last.y)];
  }
  if (reads_output()) {
    [[unroll]] for (int i = 0; i < rolled(count); ++i) {
      const ivec2 at = min(first.xy + i * stride.xy, last);
      others[i] = Floats(product.to).at[output_offsets[at.x] + at.y];
    }
  }
  [[unroll]] for (int i = 0; i < rolled(count); ++i) {
    const ivec3 at = first + i * stride;
    if (at.x >= slot_count || at.y >= place.part.rows) continue;
    precise float value = fma(results[at.z], output_scales[at.x], biases[i]);
    Floats(product.to).at[output_offsets[at.x] + at.y] = finished(value, others[i]);
  }
}

// Slots past the end repeat the last one, and so do rows; their sums are never stored.
int vector_of(int slot) {
  const int index = group_x() * run_slots + min(slot, slot_count - 1);
  return item_or(arguments.members, matrix * product.slots + index, index * product.fan + matrix, arguments.scales);
}
int input_of(int vector) { return product.stacking == stack_by_pick ? over(vector, product.fan) : vector; }

void main() {
  const int thread = thread_index();
  const int matrix_runs = divide_up(product.parts[0].rows, prompt_rows);
  matrix = product.stacking == no_stack ? 0 : over(group_y(), matrix_runs);
  const int members = item_or(arguments.counts, matrix, product.slots, arguments.scales);
  slot_count = min(members - group_x() * run_slots, run_slots);
  if (slot_count <= 0) return;
  prepare_tables(product.points);
  place = find_place(group_y() - matrix * matrix_runs, prompt_rows);
  if (thread < run_slots) {
    output_offsets[thread] = offset_of(product.to_runs, vector_of(thread)) + place.first_output;
    output_scales[thread] = FloatsIn(arguments.scales).at[input_of(vector_of(thread))];
  }

  const int line = thread & (prompt_rows - 1);
  const int side = thread >> 7;
  const int stacked_row = matrix * place.part.rows + min(place.run * prompt_rows + line, place.part.rows - 1);
  const PackedRow row = packed_row(place.part, product.blocks, over(stacked_row, band_rows), line & 31);
  const int steps = 4 * product.blocks;
  uint sources[2];
  uvec4 octets[2];
  [[unroll]] for (int i = 0; i < copies; ++i) {
    sources[i] = input_of(vector_of(64 * i + (thread >> 2))) * 4 * steps + (thread & 3);
    octets[i] = ITEM(Pieces, arguments.halves, sources[i], 16);
  }
  Strip strip = load_strip(row, 16 * side);
  clear_sums();
  [[dont_unroll]] for (int done = 0; done < steps; ++done) {
    [[unroll]] for (int i = 0; i < copies; ++i) {
      if (run_slots >= 64 || thread < 4 * run_slots)
        slot_lines[(64 * i + (thread >> 2)) * line_octets + (thread & 3)] = octets[i];
    }
    [[unroll]] for (int i = 0; i < 2; ++i) weight_lines[line * line_octets + 2 * side + i] = widened(strip, i);
    barrier();
    const int next = min(done + 1, steps - 1);
    strip = load_strip(row, 32 * next + 16 * side);
    [[unroll]] for (int i = 0; i < copies; ++i) octets[i] = ITEM(Pieces, arguments.halves, sources[i] + 4 * next, 16);
    multiply_step();
    barrier();
  }
  store_sums();
}
