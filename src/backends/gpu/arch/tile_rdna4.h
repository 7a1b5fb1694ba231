#pragma once

// RDNA4's WMMA. Each run of 16 lanes supplies half of k and holds half of the columns.
#include "backends/gpu/arch/tile_one_row.h"

#define OCHRE_BYTE_TILE_ROUTE "WMMA int8 (RDNA4 layout)"
#define OCHRE_HALF_TILE_ROUTE "WMMA f16 (RDNA4 layout)"
#define OCHRE_E5M2_TILE_ROUTE "WMMA fp8"
#define OCHRE_SPARSE_TILE_ROUTE "SWMMAC f16"
#define OCHRE_HAS_NIBBLE_TILE

namespace ochre::gpu {

constexpr int lane_pairs = 4;
constexpr int lane_quads = 2;
constexpr int right_lines = 1;

DEVICE int column_of(int b) {
  return 8 * lane_run() + b;
}
DEVICE int column_rank(int column) {
  return column % lane_columns * (16 / lane_columns) + column / lane_columns;
}
DEVICE int pair_of(int p) {
  return 4 * lane_run() + p;
}
DEVICE int quad_of(int q) {
  return 2 * lane_run() + q;
}
DEVICE int right_line(int n) {
  return row_of(n);
}

}  // namespace ochre::gpu

#include "backends/gpu/arch/tile_types.h"

namespace ochre::gpu {

using HalfRight = Octet;

DEVICE HalfRight load_right(const Octet* tile, int stride) {
  return tile[lane_run() * stride + row_of(0)];
}

DEVICE HalfLeft load_left(const Octet* tile, int stride) {
  return as<HalfLeft>(load_right(tile, stride));
}

DEVICE HalfLeft as_left(const Sums<float>& sums) {
  return neighbours_as_left(sums);
}

DEVICE void multiply(Sums<float>& sums, const HalfLeft& left, const HalfRight& right) {
  sums = as<Sums<float>>(
      __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(right, as<Octet>(left), as<Vector<float, 8>>(sums)));
}

DEVICE void multiply(Sums<int>& sums, const ByteLeft& left, const ByteRight& right) {
  using Bytes = Vector<int, 2>;
  sums = as<Sums<int>>(__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, as<Bytes>(right), true, as<Bytes>(left),
                                                                        as<Vector<int, 8>>(sums), false));
}

DEVICE void multiply_nibbles(Sums<int>& sums, const ByteLeft& left, const ByteRight& right) {
  using Nibbles = Vector<int, 2>;
  sums = as<Sums<int>>(__builtin_amdgcn_wmma_i32_16x16x32_iu4_w32_gfx12(
      true, as<Nibbles>(right), true, as<Nibbles>(left), as<Vector<int, 8>>(sums), false));
}

DEVICE void multiply_e5m2(Sums<float>& sums, QuadPair left, QuadPair right) {
  using Bytes = Vector<int, 2>;
  sums = as<Sums<float>>(__builtin_amdgcn_wmma_f32_16x16x16_bf8_bf8_w32_gfx12(as<Bytes>(right), as<Bytes>(left),
                                                                              as<Vector<float, 8>>(sums)));
}

DEVICE void multiply_sparse(Sums<float>& sums, const HalfLeft (&lefts)[2], HalfRight kept, uint16_t places) {
  sums = as<Sums<float>>(__builtin_amdgcn_swmmac_f32_16x16x32_f16_w32(kept, as<Vector<Half, 16>>(lefts),
                                                                      as<Vector<float, 8>>(sums), places));
}

}  // namespace ochre::gpu
