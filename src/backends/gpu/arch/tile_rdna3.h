#pragma once

// RDNA3's WMMA. Both runs of 16 lanes supply all of k, and they hold alternate columns.
#include "backends/gpu/arch/tile_one_row.h"

#define OCHRE_BYTE_TILE_ROUTE "WMMA int8"
#define OCHRE_HALF_TILE_ROUTE "WMMA f16"
#define OCHRE_HAS_NIBBLE_TILE

namespace ochre::gpu {

constexpr int lane_pairs = 8;
constexpr int lane_quads = 4;
constexpr int right_lines = 1;

DEVICE int column_of(int b) {
  return 2 * b + lane_run();
}
DEVICE int column_rank(int column) {
  return column;
}
DEVICE int pair_of(int p) {
  return p;
}
DEVICE int quad_of(int q) {
  return q;
}
DEVICE int right_line(int n) {
  return row_of(n);
}

}  // namespace ochre::gpu

#include "backends/gpu/arch/tile_types.h"

namespace ochre::gpu {

using HalfRight = Vector<Half, 16>;

DEVICE HalfRight load_right(const Octet* tile, int stride) {
  const Octet line[] = {tile[row_of(0)], tile[stride + row_of(0)]};
  return as<HalfRight>(line);
}

DEVICE HalfLeft load_left(const Octet* tile, int stride) {
  return as<HalfLeft>(load_right(tile, stride));
}

DEVICE HalfLeft as_left(const Sums<float>& sums) {
  HalfLeft left;
#pragma unroll
  for (int p = 0; p < lane_pairs; p += 2) {
    const HalfPair own = half_pair(sums.at[0][p], sums.at[0][p + 1]);
    const auto other = as<HalfPair>(partner<4>(as<uint32_t>(own)));
    const HalfPair even = lane_run() == 0 ? own : other;
    const HalfPair odd = lane_run() == 0 ? other : own;
    left.pairs[0][p] = {even.x, odd.x};
    left.pairs[0][p + 1] = {even.y, odd.y};
  }
  return left;
}

DEVICE void multiply(Sums<float>& sums, const HalfLeft& left, const HalfRight& right) {
  sums = as<Sums<float>>(
      __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(right, as<HalfRight>(left), as<Vector<float, 8>>(sums)));
}

DEVICE void multiply(Sums<int>& sums, const ByteLeft& left, const ByteRight& right) {
  using Bytes = Vector<int, 4>;
  sums = as<Sums<int>>(__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, as<Bytes>(right), true, as<Bytes>(left),
                                                                  as<Vector<int, 8>>(sums), false));
}

DEVICE void multiply_nibbles(Sums<int>& sums, const ByteLeft& left, const ByteRight& right) {
  using Nibbles = Vector<int, 4>;
  auto total = as<Vector<int, 8>>(sums);
  total =
      __builtin_amdgcn_wmma_i32_16x16x16_iu4_w32(true, as<Nibbles>(right).xy, true, as<Nibbles>(left).xy, total, false);
  total =
      __builtin_amdgcn_wmma_i32_16x16x16_iu4_w32(true, as<Nibbles>(right).zw, true, as<Nibbles>(left).zw, total, false);
  sums = as<Sums<int>>(total);
}

}  // namespace ochre::gpu
