#pragma once

// Tiles without matrix instructions. A lane reads the whole of its row and of each of its columns.
#include "backends/gpu/arch/tile_one_row.h"

#define OCHRE_BYTE_TILE_ROUTE OCHRE_DOT_ROUTE " tile"
#define OCHRE_HALF_TILE_ROUTE OCHRE_PAIR_ROUTE " tile"

namespace ochre::gpu {

constexpr int lane_pairs = 8;
constexpr int lane_quads = 4;
constexpr int right_lines = lane_columns;

DEVICE int column_of(int b) {
  return lane_columns * lane_run() + b;
}
DEVICE int column_rank(int column) {
  return column % lane_columns * (16 / lane_columns) + column / lane_columns;
}
DEVICE int pair_of(int p) {
  return p;
}
DEVICE int quad_of(int q) {
  return q;
}
DEVICE int right_line(int n) {
  return column_of(n);
}

}  // namespace ochre::gpu

#include "backends/gpu/arch/tile_types.h"

namespace ochre::gpu {

// Stays in shared memory: eight columns would take 64 registers.
struct HalfRight {
  const Octet* tile;
  int stride;
};

DEVICE HalfRight load_right(const Octet* tile, int stride) {
  return {tile, stride};
}

DEVICE HalfLeft load_line(const Octet* line, int stride) {
  const Octet octets[] = {line[0], line[stride]};
  return as<HalfLeft>(octets);
}

DEVICE HalfLeft load_left(const Octet* tile, int stride) {
  return load_line(tile + row_of(0), stride);
}

// Each exchange doubles the run of columns that a lane has.
template <int step = first_row_step, int held = lane_columns / 2>
DEVICE void gather_row(HalfPair (&pairs)[lane_pairs]) {
  const bool is_second = (lane_index() >> step & 1) != 0;
#pragma unroll
  for (int p = 0; p < held; ++p) {
    const HalfPair own = pairs[p];
    const auto other = as<HalfPair>(partner<step>(as<uint32_t>(own)));
    pairs[p] = is_second ? other : own;
    pairs[p + held] = is_second ? own : other;
  }
  if constexpr (step < last_row_step) gather_row<step + 1, 2 * held>(pairs);
}

DEVICE HalfLeft as_left(const Sums<float>& sums) {
  HalfLeft left = neighbours_as_left(sums);
  gather_row(left.pairs[0]);
  return left;
}

DEVICE void multiply(Sums<float>& sums, const HalfLeft& left, const HalfRight& right) {
#pragma unroll
  for (int b = 0; b < lane_columns; ++b) {
    const HalfLeft column = load_line(right.tile + column_of(b), right.stride);
#pragma unroll
    for (int p = 0; p < lane_pairs; ++p) {
      sums.at[0][b] = dot2(left.pairs[0][p], column.pairs[0][p], sums.at[0][b]);
    }
    if (b % 2 == 1) {
      settle(sums.at[0][b - 1]);
      settle(sums.at[0][b]);
    }
  }
}

DEVICE void multiply(Sums<int>& sums, const ByteLeft& left, const ByteRight& right) {
#pragma unroll
  for (int b = 0; b < lane_columns; ++b) {
#pragma unroll
    for (int q = 0; q < lane_quads; ++q) sums.at[0][b] = dot4(left.quads[0][q], right.quads[b][q], sums.at[0][b]);
  }
}

}  // namespace ochre::gpu
