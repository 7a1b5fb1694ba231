#pragma once

// Two m16n8k16 instructions side by side. Four neighbouring lanes share rows g and g + 8.
#include "backends/gpu/arch/nvidia.h"

#define OCHRE_BYTE_TILE_ROUTE "mma int8"
#define OCHRE_HALF_TILE_ROUTE "mma f16"

namespace ochre::gpu {

constexpr int lane_rows = 2;
constexpr int lane_columns = 4;
constexpr int lane_pairs = 2;
constexpr int lane_quads = 1;
constexpr int right_lines = 2;
constexpr int first_row_step = 0;
constexpr int last_row_step = 1;

DEVICE int row_of(int a) {
  return lane_index() / 4 + 8 * a;
}
DEVICE int column_of(int b) {
  return 8 * (b / 2) + 2 * (lane_index() % 4) + b % 2;
}
DEVICE int column_rank(int column) {
  return column / 8 * 8 + column % 2 * 4 + column % 8 / 2;
}
DEVICE int pair_of(int p) {
  return lane_index() % 4 + 4 * p;
}
DEVICE int quad_of(int /*q*/) {
  return lane_index() % 4;
}
DEVICE int right_line(int n) {
  return row_of(n);
}

}  // namespace ochre::gpu

#include "backends/gpu/arch/tile_types.h"

namespace ochre::gpu {

struct HalfRight {
  Piece words;
};

DEVICE Piece load_matrices(const Octet* line) {
  const auto address =
      static_cast<uint32_t>(reinterpret_cast<uintptr_t>((const __attribute__((address_space(3))) void*)line));
  uint32_t x, y, z, w;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
               : "r"(address)
               : "memory");
  return {x, y, z, w};
}

DEVICE HalfLeft load_left(const Octet* tile, int stride) {
  const Piece words = load_matrices(tile + lane_index() / 16 * stride + lane_index() % 16);
  const auto pair = [&](int i) { return as<HalfPair>(uint32_t{words[i]}); };
  return {{{pair(0), pair(2)}, {pair(1), pair(3)}}};
}

DEVICE HalfRight load_right(const Octet* tile, int stride) {
  return {load_matrices(tile + lane_index() / 8 % 2 * stride + lane_index() % 8 + lane_index() / 16 * 8)};
}

DEVICE HalfLeft as_left(const Sums<float>& sums) {
  return neighbours_as_left(sums);
}

DEVICE void multiply(Sums<float>& sums, const HalfLeft& left, const HalfRight& right) {
  const auto word = [&](int a, int p) { return as<uint32_t>(left.pairs[a][p]); };
#pragma unroll
  for (int b = 0; b < 4; b += 2) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(sums.at[0][b]), "+f"(sums.at[0][b + 1]), "+f"(sums.at[1][b]), "+f"(sums.at[1][b + 1])
        : "r"(word(0, 0)), "r"(word(1, 0)), "r"(word(0, 1)), "r"(word(1, 1)), "r"(right.words[b]),
          "r"(right.words[b + 1]));
  }
}

DEVICE void multiply(Sums<int>& sums, const ByteLeft& left, const ByteRight& right) {
#pragma unroll
  for (int b = 0; b < 4; b += 2) {
    asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+r"(sums.at[0][b]), "+r"(sums.at[0][b + 1]), "+r"(sums.at[1][b]), "+r"(sums.at[1][b + 1])
        : "r"(left.quads[0][0]), "r"(left.quads[1][0]), "r"(right.quads[b / 2][0]));
  }
}

DEVICE void multiply(Sums<int>& sums, const ByteLeft (&lefts)[2], const ByteRight (&rights)[2]) {
#pragma unroll
  for (int b = 0; b < 4; b += 2) {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+r"(sums.at[0][b]), "+r"(sums.at[0][b + 1]), "+r"(sums.at[1][b]), "+r"(sums.at[1][b + 1])
        : "r"(lefts[0].quads[0][0]), "r"(lefts[0].quads[1][0]), "r"(lefts[1].quads[0][0]), "r"(lefts[1].quads[1][0]),
          "r"(rights[0].quads[b / 2][0]), "r"(rights[1].quads[b / 2][0]));
  }
}

}  // namespace ochre::gpu
