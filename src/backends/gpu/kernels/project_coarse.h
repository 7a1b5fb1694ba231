#pragma once

// The experimental prompt products, which round to integers as they go. They are not tuned. A workgroup covers 128
// slots and 128 rows, and each thread prepares one of those lines, 32 columns at a time.
#include "backends/gpu/kernels/project_prompt.h"
#include "backends/gpu/kernels/stage.h"

namespace ochre::gpu {

// With `nibbles`, int4 weights meet activations of four bits that have a scale for each 32. Otherwise both sides have
// eight bits, and one scale for a whole line.
template <LayoutId id, bool nibbles>
class CoarseLine {
 public:
  DEVICE CoarseLine(const PromptArguments& arguments, const MatrixPart& part, int first_row, int first_slot)
      : row_(part.bands, arguments.product.blocks, least(first_row + line(), part.rows - 1) / band_rows,
             line() % band_rows),
        slot_(reinterpret_cast<const Octet*>(arguments.input.halves) +
              least(first_slot + line(), arguments.product.slots - 1) * arguments.product.blocks *
                  (block_weights / 8)) {
#pragma unroll 1
    for (int group = 0; !nibbles && group < arguments.product.blocks * block_groups; ++group) take_largest(load(group));
  }

  // Returns their scale.
  DEVICE float codes(int group, Piece (&into)[2]) {
    if (nibbles && !is_slot()) {
      into[0] = row_.load_group(group / block_groups, group % block_groups).pieces[0] ^ 0x88888888;
      return row_.load_scales(group / block_groups).slope(group % block_groups, 0);
    }
    const Values values = load(group);
    if (nibbles) {
      largest_ = 0;
      take_largest(values);
    }
    const float scale = as<float>(largest_) / (nibbles ? 7 : 127);
    const float inverse = scale == 0 ? 0 : 1 / scale;
    Piece pieces[2] = {};
#pragma unroll
    for (int i = 0; i < group_weights; ++i) {
      const uint32_t code = as<uint32_t>(fused(values.octets[i / 8][i % 8], inverse, 0x1.8p23F)) & (nibbles ? 15 : 255);
      pieces[nibbles ? 0 : i / 16][i / 4 % 4] |= code << (i % 4 * 8 + (nibbles ? i / 16 * 4 : 0));
    }
    into[0] = pieces[0];
    into[1] = pieces[1];
    return scale;
  }

 private:
  struct Values {
    Octet octets[4];
  };

  static DEVICE int line() { return thread_index() % prompt_tile; }
  static DEVICE bool is_slot() { return thread_index() >= prompt_tile; }

  DEVICE Values load(int group) const {
    if (is_slot()) return reinterpret_cast<const Values*>(slot_)[group];
    const Group<id> weights = row_.load_group(group / block_groups, group % block_groups);
    const BlockScales<id> scales = row_.load_scales(group / block_groups);
    Values values;
#pragma unroll
    for (int octet = 0; octet < 4; ++octet) values.octets[octet] = widen(weights, scales, group % block_groups, octet);
    return values;
  }

  DEVICE void take_largest(const Values& values) {
#pragma unroll
    for (int i = 0; i < group_weights; ++i) largest_ = larger(largest_, magnitude_bits(values.octets[i / 8][i % 8]));
  }

  PackedRow<id> row_;
  const Octet* slot_;
  uint32_t largest_ = 0;
};

// The rows' lines, and then the slots'.
struct CoarseTiles {
  Piece codes[2 * prompt_tile][2];
  float scales[2 * prompt_tile];
};

template <bool nibbles, class Left>
DEVICE void multiply_codes(Sums<int>& sums, const Left& left, const ByteRight& right) {
  if constexpr (nibbles) multiply_nibbles(sums, left, right);
  if constexpr (!nibbles) multiply(sums, left, right);
}

template <bool nibbles>
DEVICE void add_coarse_tile(Sums<float>& total, const CoarseTiles& tiles, int first_row, int first_slot) {
  const auto quad = [&](int line, int half, int q) {
    return reinterpret_cast<const uint32_t*>(&tiles.codes[line][half])[quad_of(q)];
  };
  Sums<int> sums = {};
#pragma unroll
  for (int half = 0; half < (nibbles ? 1 : 2); ++half) {
    ByteLeft left;
    ByteRight right;
#pragma unroll
    for (int q = 0; q < lane_quads; ++q) {
#pragma unroll
      for (int a = 0; a < lane_rows; ++a) left.quads[a][q] = quad(prompt_tile + first_slot + row_of(a), half, q);
#pragma unroll
      for (int n = 0; n < right_lines; ++n) right.quads[n][q] = quad(first_row + right_line(n), half, q);
    }
    multiply_codes<nibbles>(sums, left, right);
  }
#pragma unroll
  for (int i = 0; i < lane_rows * lane_columns; ++i) {
    const int a = i / lane_columns;
    const int b = i % lane_columns;
    const float scale = tiles.scales[prompt_tile + first_slot + row_of(a)] * tiles.scales[first_row + column_of(b)];
    total.at[a][b] = fused(sums.at[a][b], scale, total.at[a][b]);
    settle(total.at[a][b]);
  }
}

// Each wave has its share of the rows, and all the slots.
template <LayoutId id, bool nibbles>
DEVICE void project_coarse(const PromptArguments& arguments) {
  if constexpr (nibbles ? has_nibble_tile : right_lines <= 2) {
    constexpr int slot_tiles = prompt_tile / 16;
    constexpr int row_tiles = prompt_tile / 16 / (common_threads / wave_size);
    auto& tiles = shared<CoarseTiles>();
    const int slot_runs = divide_up(arguments.product.slots, prompt_tile);
    const int first_slot = group_index() % slot_runs * prompt_tile;
    int run = group_index() / slot_runs;
    const MatrixPart part = find_part(arguments.product, prompt_tile, run);
    const int wave_row = thread_index() / wave_size * 16 * row_tiles;
    CoarseLine<id, nibbles> line(arguments, part, run * prompt_tile, first_slot);
    Sums<float> sums[slot_tiles][row_tiles] = {};
#pragma unroll 1
    for (int group = 0; group < arguments.product.blocks * block_groups; ++group) {
      tiles.scales[thread_index()] = line.codes(group, tiles.codes[thread_index()]);
      barrier();
#pragma unroll
      for (int i = 0; i < slot_tiles * row_tiles; ++i)
        add_coarse_tile<nibbles>(sums[i / row_tiles][i % row_tiles], tiles, wave_row + i % row_tiles * 16,
                                 i / row_tiles * 16);
      barrier();
    }
#pragma unroll
    for (int i = 0; i < slot_tiles * lane_rows; ++i) {
      store_line(arguments, part, Members(arguments, 0), first_slot + i / lane_rows * 16 + row_of(i % lane_rows),
                 run * prompt_tile + wave_row, sums[i / lane_rows], i % lane_rows);
    }
  }
}

}  // namespace ochre::gpu
