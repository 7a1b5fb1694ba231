#pragma once

// Products for prompt rows. A workgroup covers 128 slots and 128 matrix rows. It widens the weights to halves in shared
// memory, 64 columns at a time, so one loop of f16 tiles serves every layout and no sum needs rescaling on the way.
#include "backends/gpu/kernels/product.h"
#include "backends/gpu/kernels/prompt_tiles.h"

namespace ochre::gpu {

// The vectors that meet one matrix. Without a stack they are the slots.
struct Members {
  int matrix;
  int count;

  Members() = default;
  DEVICE Members(const PromptArguments& arguments, int index)
      : matrix(index),
        count(arguments.counts != nullptr ? load_common(arguments.counts + index) : arguments.product.slots) {}

  DEVICE unsigned vector(const PromptArguments& arguments, int i) const {
    if (arguments.members != nullptr) return arguments.members[matrix * arguments.product.slots + i];
    return i * arguments.stack.fan + matrix;
  }
  static DEVICE unsigned input_of(const PromptArguments& arguments, unsigned vector) {
    return arguments.stack.stacking == Stacking::by_pick ? vector / arguments.stack.fan : vector;
  }
};

// One thread's share of a step, on its way from memory: a group of weights and four octets of activations.
template <LayoutId id>
class PromptFeed {
  static constexpr int copies = prompt_tile * step_octets / common_threads;
  static constexpr int slots_per_copy = common_threads / step_octets;

 public:
  // Rows and slots past the end repeat the last ones; their sums are never stored.
  DEVICE PromptFeed(const PromptArguments& arguments, const MatrixPart& part, const Members& members, int first_row,
                    int first_slot)
      : row_(part.bands, arguments.product.blocks,
             (members.matrix * part.rows + least(first_row + line(), part.rows - 1)) / band_rows, line() % band_rows),
        input_(reinterpret_cast<const Octet*>(arguments.input.halves)) {
#pragma unroll
    for (int i = 0; i < copies; ++i) {
      const int slot =
          Members::input_of(arguments, members.vector(arguments, least(first_slot + copy_slot(i), members.count - 1)));
      offsets_[i] = slot * arguments.product.blocks * (block_weights / 8) + thread_index() % step_octets;
    }
  }

  DEVICE void fetch(int step, bool is_long) {
    group_ = row_.load_group(step >> 1, group_in_block(step));
    scales_ = row_.load_scales(step >> 1);
#pragma unroll
    for (int i = 0; i < copies; ++i) {
      if (i < copies / 2 || is_long) octets_[i] = input_[offsets_[i] + step * step_octets];
    }
  }

  DEVICE void store(int step, bool is_long, PromptTiles& tiles) const {
#pragma unroll
    for (int i = 0; i < copies; ++i) {
      if (i < copies / 2 || is_long)
        tiles.slots[thread_index() % step_octets][copy_slot(i)] = slot_operand<id>(octets_[i]);
    }
    store_weights(group_, scales_, group_in_block(step), &tiles.weights[4 * side()][line()]);
  }

 private:
  static DEVICE int line() { return thread_index() % prompt_tile; }
  static DEVICE int side() { return thread_index() / prompt_tile % 2; }
  static DEVICE int group_in_block(int step) { return 2 * (step & 1) + side(); }
  static DEVICE int copy_slot(int i) { return thread_index() / step_octets + i * slots_per_copy; }

  PackedRow<id> row_;
  const Octet* input_;
  uint32_t offsets_[copies];
  Group<id> group_;
  BlockScales<id> scales_;
  Octet octets_[copies] = {};
};

// One lane's sums for one slot.
template <int tiles>
DEVICE void store_line(const PromptArguments& arguments, const MatrixPart& part, const Members& members, int index,
                       int first_row, const Sums<float> (&sums)[tiles], int a, float gain = 1) {
  const Product& product = arguments.product;
  if (index >= members.count) return;
  const unsigned vector = members.vector(arguments, index);
  const float scale = arguments.input.scales[Members::input_of(arguments, vector)] / gain;
  float* output = product.output + (product.output_runs.offset(vector) + part.first_output);
#pragma unroll
  for (int j = 0; j < tiles; ++j) {
    float others[lane_columns];
#pragma unroll
    for (int b = 0; b < lane_columns; ++b) {
      const int row = first_row + 16 * j + column_of(b);
      others[b] = reads_output(product.finish) && row < part.rows ? output[row] : 0;
    }
#pragma unroll
    for (int b = 0; b < lane_columns; ++b) {
      const int row = first_row + 16 * j + column_of(b);
      if (row >= part.rows) continue;
      output[row] = finished(product, fused(sums[j].at[a][b], scale, bias_of(part, row, members.matrix)), others[b]);
    }
  }
}

// Neighbouring workgroups share their weights. Each wave has 16 of every 32 slots, and its share of the rows. Up
// to 64 slots take half the work. A stack comes one part at a time.
template <LayoutId id>
DEVICE void project_prompt(const PromptArguments& arguments) {
  constexpr int slot_tiles = 4;
  constexpr int row_tiles = prompt_tile / 16 / (common_threads / wave_size / 2);
  // What only the last step needs is parked here, to leave the registers to the loop.
  struct Parked {
    MatrixPart part;
    Members members;
    int first_slot;
    int first_row;
  };
  struct Memory {
    PromptTiles tiles;
    Parked parked;
  };
  auto& [tiles, parked] = shared<Memory>();
  const Product& product = arguments.product;
  const int slot_runs = divide_up(product.slots, arguments.group_slots);
  const int first_slot = group_index() % slot_runs * arguments.group_slots;
  int run = group_index() / slot_runs;
  const int matrix_runs = divide_up(product.parts[0].rows, prompt_tile);
  Members members(arguments, arguments.stack.stacking == Stacking::none ? 0 : run / matrix_runs);
  if (first_slot >= members.count) return;
  members.count = least(members.count, first_slot + arguments.group_slots);
  run -= members.matrix * matrix_runs;
  const MatrixPart part = find_part(product, prompt_tile, run);
  const int first_row = run * prompt_tile;
  const int wave = uniform(thread_index() / wave_size);
  const int wave_slot = wave % 2 * 16;
  const int wave_row = wave / 2 * 16 * row_tiles;
  const bool is_long = members.count - first_slot > prompt_tile / 2;

  if (thread_index() == 0) parked = {part, members, first_slot, first_row};
  PromptFeed<id> feed(arguments, part, members, first_row, first_slot);
  feed.fetch(0, is_long);
  Sums<float> sums[slot_tiles][row_tiles] = {};
  const int steps = product.blocks * (block_weights / step_columns);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    feed.store(step, is_long, tiles);
    barrier();
    feed.fetch(least(step + 1, steps - 1), is_long);
    multiply_step<id>(sums, tiles, wave_slot, wave_row, is_long);
    barrier();
  }
  const Parked place = parked;
#pragma unroll
  for (int i = 0; i < slot_tiles; ++i) {
#pragma unroll
    for (int a = 0; a < lane_rows; ++a) {
      store_line(arguments, place.part, place.members, place.first_slot + wave_slot + 32 * i + row_of(a),
                 place.first_row + wave_row, sums[i], a, weight_gain(id));
    }
  }
}

}  // namespace ochre::gpu
