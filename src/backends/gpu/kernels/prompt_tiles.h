#pragma once

// One step of a prompt product: its operands in shared memory, and their product.
#include "backends/gpu/kernels/arguments.h"
#include "backends/gpu/kernels/weights.h"

namespace ochre::gpu {

constexpr int step_columns = 64;
constexpr int step_octets = step_columns / 8;
// The odd stride spreads the eight octets of one slot over all the banks.
constexpr int octet_stride = prompt_tile + 1;

// Where there are such tiles, sparse weights stay sparse and E3M2 ones take a byte each. Either way, 16 weights take
// the room of an octet.
constexpr bool takes_sparse_tile(LayoutId id) {
  return has_compact_tiles && layout_of(id).is_sparse;
}
constexpr bool takes_e5m2_tile(LayoutId id) {
  return has_compact_tiles && layout_of(id).element == Element::e3m2;
}

// An E3M2 times a power of two is exactly an E5M2. This factor centres that range on real weights: 2^-22 to 224.
constexpr float weight_gain(LayoutId id) {
  return takes_e5m2_tile(id) ? 256 : 1;
}

// Octet 0 to 3 of the group at `in_block`.
template <LayoutId id>
DEVICE Octet widen(const Group<id>& group, const BlockScales<id>& scales, unsigned in_block, int octet) {
  constexpr Packing packing = packing_of(id);
  // The factor of an FP8 row is often a subnormal half. Moving 2^8 to it from the code is exact, and keeps its
  // precision.
  constexpr float slope_gain = id == LayoutId::e4m3_row ? small_float_gain(Element::e4m3) : 1;
  const HalfPair slope = static_cast<Half>(scales.slope(in_block, octet / 2) * (weight_gain(id) * slope_gain));
  HalfPair pairs[4];
#pragma unroll
  for (int p = 0; p < 4; ++p) {
    if constexpr (packing.is_integer()) {
      const uint32_t quad = group.codes(scales, in_block, 2 * octet + p / 2) * packing.step;
      const HalfPair exact =
          (p % 2 == 0 ? biased_halves<0>(quad) : biased_halves<1>(quad)) - static_cast<Half>(1024 + group.code_zero);
      const HalfPair offset = static_cast<Half>(-scales.offset(in_block, octet / 2));
      pairs[p] = packing.has_min() ? __builtin_elementwise_fma(exact, slope, offset) : exact * slope;
    } else if constexpr (packing.is_small_float()) {
      const HalfQuad quad = group.halves(in_block, 2 * octet + p / 2);
      pairs[p] = HalfPair{quad[p % 2 * 2], quad[p % 2 * 2 + 1]} * static_cast<Half>(1 / slope_gain) * slope;
    } else if constexpr (packing.element == Element::f16) {
      pairs[p] = as<HalfPair>(group.word(4 * octet + p));
    } else {
      pairs[p] = half_pair(group.real(8 * octet + 2 * p), group.real(8 * octet + 2 * p + 1));
    }
  }
  return as<Octet>(pairs);
}

struct PromptTiles {
  Octet slots[step_octets][octet_stride];
  Octet weights[step_octets][octet_stride];
};

// The E5M2 part of each half.
DEVICE QuadPair top_bytes(Piece halves) {
  return (halves.xz >> 8 & 0x00FF00FF) | (halves.yw & 0xFF00FF00);
}

// One E5M2 is far too coarse for an activation, so each becomes two: the nearest, and the nearest to what is left.
template <LayoutId id>
DEVICE Octet slot_operand(Octet values) {
  if constexpr (!takes_e5m2_tile(id)) return values;
  const auto rounded = [](Octet halves) { return (as<Piece>(halves) + 0x00800080) & 0xFF00FF00; };
  const QuadPair both[] = {top_bytes(rounded(values)), top_bytes(rounded(values - as<Octet>(rounded(values))))};
  return as<Octet>(both);
}

// Fills four octets of one line. A sparse group takes two for its kept values, and two for their places.
template <LayoutId id>
DEVICE void store_weights(const Group<id>& group, const BlockScales<id>& scales, unsigned in_block, Octet* line) {
  const auto widened = [&](int octet) { return widen(group, scales, in_block, octet); };
#pragma unroll
  for (int i = 0; i < (takes_sparse_tile(id) || takes_e5m2_tile(id) ? 2 : 4); ++i) {
    if constexpr (takes_sparse_tile(id)) {
      Octet kept;
#pragma unroll
      for (int j = 0; j < 8; ++j) kept[j] = group.kept(2 * i + j / 4)[j % 4];
      line[i * octet_stride] = kept * static_cast<Half>(scales.slope(in_block, 0));
      *reinterpret_cast<uint32_t*>(&line[(2 + i) * octet_stride]) = group.places() >> 16 * i;
    } else if constexpr (takes_e5m2_tile(id)) {
      const QuadPair both[] = {top_bytes(as<Piece>(widened(2 * i))), top_bytes(as<Piece>(widened(2 * i + 1)))};
      line[i * octet_stride] = as<Octet>(both);
    } else {
      line[i * octet_stride] = widened(i);
    }
  }
}

template <int tiles>
DEVICE void settle_pair(Sums<float> (&first)[tiles], Sums<float> (&second)[tiles]) {
#pragma unroll
  for (int j = 0; j < 2 * tiles; ++j) settle((j < tiles ? first : second)[j % tiles].at[0][0]);
}

// Of 32 columns. Each run of 16 lanes has 16 neighbouring ones.
template <LayoutId id, class Right>
DEVICE void multiply_compact(Sums<float>& sums, const HalfLeft (&lefts)[2], const Right& weights, const Right& places) {
  if constexpr (takes_sparse_tile(id)) {
    multiply_sparse(sums, lefts, weights, as<Piece>(places).x);
  } else {
    const auto bytes = as<Piece>(weights);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const auto parts = as<Piece>(as<Right>(lefts[i / 2]));
      multiply_e5m2(sums, i % 2 == 0 ? parts.xy : parts.zw, i / 2 == 0 ? bytes.xy : bytes.zw);
    }
  }
}

// Without `is_long`, only the first half of the slots count.
template <LayoutId id, int slot_tiles, int row_tiles>
DEVICE void multiply_step(Sums<float> (&sums)[slot_tiles][row_tiles], const PromptTiles& tiles, int wave_slot,
                          int wave_row, bool is_long) {
  constexpr bool is_compact = takes_sparse_tile(id) || takes_e5m2_tile(id);
#pragma unroll
  for (int octet = 0; octet < step_octets; octet += is_compact ? 4 : 2) {
    HalfRight rights[row_tiles];
    HalfRight places[row_tiles] = {};
#pragma unroll
    for (int j = 0; j < row_tiles; ++j) {
      rights[j] = load_right(&tiles.weights[octet][wave_row + 16 * j], octet_stride);
      if (takes_sparse_tile(id)) places[j] = load_right(&tiles.weights[octet + 2][wave_row + 16 * j], octet_stride);
    }
#pragma unroll
    for (int i = 0; i < slot_tiles; ++i) {
      if (i == slot_tiles / 2 && !is_long) break;
      const Octet* slots = &tiles.slots[octet][wave_slot + 32 * i];
      if constexpr (is_compact) {
        const HalfLeft lefts[] = {load_left(slots, 2 * octet_stride),
                                  load_left(slots + octet_stride, 2 * octet_stride)};
#pragma unroll
        for (int j = 0; j < row_tiles; ++j) multiply_compact<id>(sums[i][j], lefts, rights[j], places[j]);
      } else {
        const HalfLeft left = load_left(slots, octet_stride);
#pragma unroll
        for (int j = 0; j < row_tiles; ++j) multiply(sums[i][j], left, rights[j]);
      }
      // Or the compiler keeps all of a step's operands for the end, and wide ones spill.
      if ((is_compact || sizeof(HalfRight) > sizeof(Octet)) && i % 2 == 1) settle_pair(sums[i - 1], sums[i]);
    }
  }
}

}  // namespace ochre::gpu
