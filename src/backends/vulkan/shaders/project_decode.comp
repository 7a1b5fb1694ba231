#version 460
// Products for decode rows. The grid is batches of slots by bands. A workgroup owns its band, so that it can stage the
// 32 outputs for the next product. A strand is one slice of the band's columns: 32 threads take it, a row each, so all
// read the same activations, and none exchanges anything until the slices are added.
#define ARGUMENTS DecodeArguments
#include "common.glsl"
#include "product.glsl"
#include "stage.glsl"
#include "weights.glsl"

layout(constant_id = 5) const int batch = 1;  // slots that share one reading of the weights; 1 with a stack
layout(constant_id = 6) const bool is_stacked = false;
// Whether activations pass through shared memory, for want of a scalar unit.
layout(constant_id = 7) const bool relays = false;

const int most_batch = 4;
const int relayed_pieces = batch * staged_pieces;
const int relay_lanes = subgroup_size < 32 ? subgroup_size : 32;  // that share a copy; at least 16
const int relay_rounds = (relayed_pieces + relay_lanes - 1) / relay_lanes;

shared float partials[most_strands * batch * band_rows];
shared uvec4 relayed[relays ? threads / relay_lanes * relayed_pieces : 1];

int lane;
int runner;  // which 32 threads these are

struct Strand {
  PackedRow row;
  int first_block;
  int end_block;
  int inputs[most_batch];  // the first staged block of each slot
};

struct Block {
  uvec4 pieces[8];
  Scales scales;
  uvec4 passing[3];  // this lane's share of the activations
};

Block load_block(Strand strand, int index) {
  Block block;
  [[unroll]] for (int i = 0; i < 8; ++i)
    block.pieces[i] = i < bits - int(has_sign_word) ? load_piece(strand.row, index, i) : uvec4(0);
  block.scales = load_scales(strand.row, index);
  [[unroll]] for (int i = 0; i < 3; ++i) {
    const int piece = min(relay_lanes * i + modulo(lane, relay_lanes), relayed_pieces - 1);
    int first = strand.inputs[0];
    [[unroll]] for (int slot = 1; slot < batch; ++slot)
      first = piece >= slot * staged_pieces ? strand.inputs[slot] : first;
    block.passing[i] = relays && i < relay_rounds
                           ? ITEM(Pieces, arguments.from.blocks,
                                  (first + index) * staged_pieces + modulo(piece, staged_pieces), 16)
                           : uvec4(0);
  }
  return block;
}

int first_relayed() { return over(thread_index(), relay_lanes) * relayed_pieces; }

void relay(Block block) {
  meet_lanes();
  [[unroll]] for (int i = 0; i < relay_rounds; ++i) {
    const int piece = relay_lanes * i + modulo(lane, relay_lanes);
    if (piece < relayed_pieces) relayed[first_relayed() + piece] = block.passing[i];
  }
  meet_lanes();
}

uvec4 activations(Strand strand, int slot, int index, int piece) {
  if (relays) return relayed[first_relayed() + slot * staged_pieces + piece];
  return PiecesIn(advanced(arguments.from.blocks, strand.inputs[slot] + index, 16 * staged_pieces)).at[piece];
}

// How far a group's operands are shifted up. Narrow codes stay where they lie in their nibble, which saves a shift, and
// signed codes go to the top of their byte.
const bool is_narrow = bits + table_size <= 2;
int lift(int group) { return is_signed ? 8 - bits : is_narrow ? half_shift(bits, group, 0) : 0; }

uvec4 operands(Block block, int group, int side) {
  const uvec4 low = block.pieces[low_piece(group, side) & 7];
  if (is_narrow) return low >> 4 * side & quad_mask(bits) << lift(group);
  const uvec4 high = block.pieces[high_piece(group, side) & 7];
  return stored_quads(low, high, block.pieces[bits - 1 & 7], block.scales, group, side) << lift(group);
}

// Each group is an exact integer sum. The rest is explicit, so that every size of batch rounds alike.
float add_block(float total, Block block, Strand strand, int slot, int index) {
  const vec4 steps = uintBitsToFloat(activations(strand, slot, index, 8));
  const vec4 code_sums = uintBitsToFloat(activations(strand, slot, index, 9));
  const int run = min(span, block_weights) / 32;
  precise float sum = total;
  precise float scaled = 0;  // awaits the weights' scale
  precise float mins = 0;
  [[unroll]] for (int group = 0; group < 4; ++group) {
    const uvec4 codes = activations(strand, slot, index, 2 * group);
    const int first = add_products(operands(block, group, 0), codes, 0);
    const int last = add_products(operands(block, group, 1), activations(strand, slot, index, 2 * group + 1),
                                  has_halves ? 0 : first);
    const float unit = is_narrow ? float(code_step) / (1 << lift(group)) : 1;
    precise float exact = last;
    if (!is_signed && zero != 0) exact = fma(exact, unit, -zero * code_sums[group]);
    if (two_level) exact *= group_scale(block.scales, group, 1);
    if (has_halves) exact = fma(float(first), group_scale(block.scales, group, 0), exact);
    if (is_narrow && two_level) exact *= unit;
    scaled = group % run == 0 ? exact * steps[group] : fma(exact, steps[group], scaled);
    if (has_min) {
      const float last_min = group_min(block.scales, group, 1);
      precise float own = last_min * code_sums[group];
      if (has_halves) own += (group_min(block.scales, group, 0) - last_min) * add_products(uvec4(0x01010101), codes, 0);
      mins = group % run == 0 ? own * steps[group] : fma(own, steps[group], mins);
    }
    if ((group + 1) % run != 0) continue;
    const float scale = scale_of(block.scales, group);
    sum = fma(scaled, is_signed && bits < 8 ? scale * (1.0 / (1 << lift(0))) : scale, sum);
    if (has_min) sum = fma(mins, -min_scale_of(block.scales, group), sum);
  }
  return sum;
}

// `block` is the strand's first. The next is always on its way from memory.
vec4 integer_sums(Strand strand, Block block) {
  vec4 sums = vec4(0);
  [[dont_unroll]] for (int index = strand.first_block; index < strand.end_block; ++index) {
    Block next = block;
    if (index + 1 < strand.end_block) next = load_block(strand, index + 1);
    if (relays) relay(block);
    [[unroll]] for (int slot = 0; slot < batch; ++slot) sums[slot] = add_block(sums[slot], block, strand, slot, index);
    block = next;
  }
  return sums;
}

vec4 float_sums(Strand strand) {
  const int at_once = 8;
  const int piece_quads = bits == 32 ? 1 : 2;
  precise vec4 sums[most_batch] = {vec4(0), vec4(0), vec4(0), vec4(0)};
  [[dont_unroll]] for (int first = strand.first_block * bits; first < strand.end_block * bits; first += at_once) {
    uvec4 pieces[at_once];
    [[unroll]] for (int i = 0; i < at_once; ++i) pieces[i] = load_piece(strand.row, 0, first + i);
    [[unroll]] for (int slot = 0; slot < batch; ++slot) {
      FoursIn values = FoursIn(advanced(arguments.from.values, 32 * strand.inputs[slot] + first * piece_quads, 16));
      [[unroll]] for (int i = 0; i < at_once * piece_quads; ++i)
        sums[slot] = fma(float_quad(pieces[i / piece_quads], i & 1), values.at[i], sums[slot]);
    }
  }
  return vec4(sum_of(sums[0]), sum_of(sums[1]), sum_of(sums[2]), sum_of(sums[3]));
}

// Half a block's loads wait together.
vec4 small_float_sums(Strand strand) {
  precise vec4 sums[most_batch] = {vec4(0), vec4(0), vec4(0), vec4(0)};
  [[dont_unroll]] for (int turn = 2 * strand.first_block; turn < 2 * strand.end_block; ++turn) {
    const Scales scales = load_scales(strand.row, turn >> 1);
    Strip strips[4];
    [[unroll]] for (int i = 0; i < 4; ++i) strips[i] = load_strip(strand.row, scales, turn >> 1, 4 * (turn & 1) + i);
    [[unroll]] for (int i = 0; i < rolled(4); ++i) {
      [[unroll]] for (int slot = 0; slot < batch; ++slot) {
        FoursIn values = FoursIn(advanced(arguments.from.values, 32 * strand.inputs[slot] + 16 * turn + 4 * i, 16));
        precise vec4 own = vec4(0);
        [[unroll]] for (int quad = 0; quad < 4; ++quad) own = fma(values_of(strips[i], quad), values.at[quad], own);
        sums[slot] = fma(own, vec4(slope_of(strips[i])), sums[slot]);
      }
    }
  }
  return vec4(sum_of(sums[0]), sum_of(sums[1]), sum_of(sums[2]), sum_of(sums[3]));
}

// What a workgroup has. With a stack, a "slot" is a vector, unless the picks are added up.
Place place;
int stacking;
int first_slot;
int input_slot;
int matrix;
int slices;

Strand find_strand(int index) {
  const bool is_second = index >= slices;
  int slice = is_second ? index - slices : index;
  int slot = input_slot;
  int own_matrix = matrix;
  if (stacking == stack_of_picks) {
    slot = first_slot * product.fan + over(slice, arguments.matrix_slices);
    slice = modulo(slice, arguments.matrix_slices);
    own_matrix = PicksIn(product.picks).at[slot].expert;
  }
  Part part = place.part;
  if (is_second) part = product.parts[1];
  Strand strand;
  strand.row = packed_row(part, product.blocks, own_matrix * over(part.rows, band_rows) + place.run, lane);
  strand.first_block = slice * arguments.slice_blocks;
  strand.end_block = min(strand.first_block + arguments.slice_blocks, product.blocks);
  [[unroll]] for (int i = 0; i < most_batch; ++i)
    strand.inputs[i] = (i == 0 ? slot : min(slot + i, product.slots - 1)) * product.blocks;
  return strand;
}

// A team finishes one slot, and each of its lanes four rows. The loads are apart, so that they overlap the product.
struct Ending {
  vec4 biases;
  vec4 others;
  vec4 next_weights;
  float factor;
  float weight;
};

shared Ending endings[8 * batch];  // parked, to leave the registers to the weights

vec4 biases_of(Part part, int row) {
  return part.bias != 0 ? fetch_four(part.bias, matrix * part.rows, row, part.rows) : vec4(0);
}

Ending load_ending(int slot, int row, int to) {
  Ending ending;
  ending.biases = biases_of(place.part, row);
  ending.others = vec4(0);
  if (reads_output()) ending.others = fetch_four(product.to, to, row, place.part.rows);
  if (product.finish == finish_gate_pair) ending.others = biases_of(product.parts[1], row);
  ending.next_weights = weights_of(arguments.next.norm, row);
  const bool is_weighed = stacking == stack_by_pick && product.finish != finish_store;
  ending.weight = is_weighed ? PicksIn(product.picks).at[slot].weight : 1;
  ending.factor = norm_factor(arguments.from, stacking == stack_by_pick ? input_slot : slot);
  return ending;
}

vec4 add_slices(int first_strand) {
  precise vec4 sums = vec4(0);
  for (int i = 0; i < slices; ++i) {
    const int at = (first_strand + i) * batch * band_rows + 4 * thread_index();
    sums += vec4(partials[at], partials[at + 1], partials[at + 2], partials[at + 3]);
  }
  return sums;
}

void finish(Ending ending, int slot, int row, int to) {
  precise vec4 values = fma(add_slices(0), vec4(ending.factor), ending.biases);
  precise vec4 others = ending.others;
  if (product.finish == finish_gate_pair) others = fma(add_slices(slices), vec4(ending.factor), others);
  const float cap = arguments.cap;
  [[unroll]] for (int i = 0; i < 4; ++i) {
    precise float value = ending.weight * finished(values[i], others[i]);
    precise float argument = 2 * value / cap;
    if (cap != 0 && is_finite(value)) value = cap * (2 * sigmoid(argument) - 1);
    values[i] = row + i < place.part.rows ? value : 0;
  }
  store_four(product.to, to, row, place.part.rows, values);
  if (arguments.next.blocks != 0) stage(arguments.next, slot, row, values, ending.next_weights);
}

void main() {
  lane = thread_index() & 31;
  runner = subgroup_size == 32 ? int(gl_SubgroupID) : thread_index() >> 5;
  place = find_place(group_y(), band_rows);
  stacking = is_stacked ? product.stacking : no_stack;
  first_slot = group_x() * batch;
  input_slot = stacking == stack_by_pick ? over(first_slot, product.fan) : first_slot;
  matrix = stacking == stack_by_run    ? modulo(first_slot, product.fan)
           : stacking == stack_by_pick ? PicksIn(product.picks).at[first_slot].expert
                                       : 0;
  slices = arguments.matrix_slices * (stacking == stack_of_picks ? product.fan : 1);
  const int strands = product.finish == finish_gate_pair ? 2 * slices : slices;

  Strand strand = find_strand(min(runner, strands - 1));
  Block block;
  if (is_integer) block = load_block(strand, strand.first_block);
  prepare_tables(product.points);
  const int slot = first_slot + (thread_index() >> 3);
  const int row = place.run * band_rows + 4 * (lane & 7);
  const int to = offset_of(product.to_runs, slot) + place.first_output;
  const bool finishes = thread_index() < 8 * batch && slot < product.slots;
  if (finishes) endings[thread_index()] = load_ending(slot, row, to);

  for (int index = runner; index < strands;) {
    const vec4 sums =
        is_integer ? integer_sums(strand, block) : is_plain ? float_sums(strand) : small_float_sums(strand);
    [[unroll]] for (int i = 0; i < batch; ++i) partials[(index * batch + i) * band_rows + lane] = sums[i];
    index += threads / 32;
    if (index >= strands) break;
    strand = find_strand(index);
    if (is_integer) block = load_block(strand, strand.first_block);
  }
  barrier();
  if (finishes) finish(endings[thread_index()], slot, row, to);
}
