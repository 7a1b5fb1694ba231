#pragma once

// CDNA's MFMA. Each run of 16 lanes supplies a quarter of k and holds a quarter of the columns.
#include "backends/gpu/arch/tile_one_row.h"

#define OCHRE_BYTE_TILE_ROUTE "MFMA int8"
#define OCHRE_HALF_TILE_ROUTE "MFMA f16"

namespace ochre::gpu {

constexpr int lane_pairs = 2;
constexpr int lane_quads = 1;
constexpr int right_lines = 1;

DEVICE int column_of(int b) {
  return 4 * lane_run() + b;
}
DEVICE int column_rank(int column) {
  return column % lane_columns * (16 / lane_columns) + column / lane_columns;
}
DEVICE int pair_of(int p) {
  return 2 * lane_run() + p;
}
DEVICE int quad_of(int q) {
  return lane_run() + q;
}
DEVICE int right_line(int n) {
  return row_of(n);
}

}  // namespace ochre::gpu

#include "backends/gpu/arch/tile_types.h"

namespace ochre::gpu {

using HalfRight = Vector<Half, 4>;

DEVICE HalfRight load_right(const Octet* tile, int stride) {
  return reinterpret_cast<const HalfRight*>(tile + lane_run() / 2 * stride + row_of(0))[lane_run() % 2];
}

DEVICE HalfLeft load_left(const Octet* tile, int stride) {
  return as<HalfLeft>(load_right(tile, stride));
}

DEVICE HalfLeft as_left(const Sums<float>& sums) {
  return neighbours_as_left(sums);
}

DEVICE void multiply(Sums<float>& sums, const HalfLeft& left, const HalfRight& right) {
  sums = as<Sums<float>>(
      __builtin_amdgcn_mfma_f32_16x16x16f16(right, as<HalfRight>(left), as<Vector<float, 4>>(sums), 0, 0, 0));
}

DEVICE void multiply(Sums<int>& sums, const ByteLeft& left, const ByteRight& right) {
  const auto before = as<Vector<int, 4>>(sums);
#if defined(__gfx942__) || defined(__gfx9_4_generic__)
  // CDNA3 has only the form with 32 values of k. The upper bytes are zero.
  sums = as<Sums<int>>(__builtin_amdgcn_mfma_i32_16x16x32_i8(right.quads[0][0], left.quads[0][0], before, 0, 0, 0));
#else
  sums = as<Sums<int>>(__builtin_amdgcn_mfma_i32_16x16x16i8(right.quads[0][0], left.quads[0][0], before, 0, 0, 0));
#endif
}

#if defined(__gfx942__) || defined(__gfx9_4_generic__)
DEVICE void multiply(Sums<int>& sums, const ByteLeft (&lefts)[2], const ByteRight (&rights)[2]) {
  sums = as<Sums<int>>(__builtin_amdgcn_mfma_i32_16x16x32_i8(as<int64_t>(rights), as<int64_t>(lefts),
                                                             as<Vector<int, 4>>(sums), 0, 0, 0));
}
#endif

}  // namespace ochre::gpu
