#pragma once

// A strip of a lattice layout. Freestanding.
//
// It picks four points of eight weights, or eight of four. A point gives each of its weights a code of the layout's
// table, but for the top bit, which is called a sign. The record holds a byte of each point's index, and then a word
// of signs if the layout has one. All else is in the strip's extras, from the lowest bit: the indices' high bits, each
// group's scale, and any signs that serve a whole octet or strip. The extras are the strip's terms.
//
// The codes of an octet fill a word: weight j has the low nibble of byte j, and weight 4 + j the high one. In the word
// of signs, bit o of a nibble is the sign of that weight of octet o. Where an octet's signs are always even in number,
// the top nibble follows from the rest. It then holds the lowest four extras, and the terms hold the others.
#include "weights/lattice_points.h"
#include "weights/layout.h"

namespace ochre {

constexpr int point_count(Points points) {
  return points == Points::none ? 0 : 256 << Layout{.bits = 0, .points = points}.point_high_bits();
}

// Among `lattice_points`.
constexpr int first_point(Points points) {
  int first = 0;
  for (int before = 0; before < static_cast<int>(points); ++before) first += point_count(static_cast<Points>(before));
  return first;
}

// Its codes, in the order of an octet's.
constexpr uint32_t point_codes(Points points, int index) {
  const int weights = Layout{.bits = 0, .points = points}.point_weights();
  const int bits = weights == 8 ? 2 : 3;
  uint32_t codes = 0;
  for (int i = 0; i < weights; ++i)
    codes |= (lattice_points[first_point(points) + index] >> bits * i & ((1U << bits) - 1)) << (i % 4 * 8 + i / 4 * 4);
  return codes;
}

template <Points points>
struct PointCodes {
  uint32_t at[point_count(points)] = {};

  constexpr PointCodes() {
    for (int index = 0; index < point_count(points); ++index) at[index] = point_codes(points, index);
  }
};

template <Points points>
inline constexpr PointCodes<points> host_point_codes;

template <LayoutId id>
class LatticeStrip {
  static constexpr Layout layout = layout_of(id);
  static constexpr int high_bits = layout.point_high_bits();

 public:
  // `sign_word` is the record's last, whatever that is.
  constexpr LatticeStrip(uint32_t sign_word, uint32_t terms) : extras_(terms), signs_(sign_word) {
    if constexpr (layout.signs == Signs::even) {
      extras_ = terms << 4 | sign_word >> 28;
      uint32_t folded = sign_word ^ sign_word << 16;
      folded ^= folded << 8;
      signs_ ^= (folded ^ folded << 4) & 0xF0000000;
    }
    constexpr int at = layout.signs_at();
    if constexpr (layout.signs == Signs::octets) signs_ = (terms >> at & 15) * 0x11111111;
    if constexpr (layout.signs == Signs::strip) signs_ = -(terms >> at & 1);
  }

  constexpr int group_scale(int group) const {
    constexpr int at = layout.group_scales_at();
    constexpr int bits = layout.group_scale_bits();
    return 2 * (extras_ >> (at + group * bits) & ((1 << bits) - 1)) + 1;
  }

  // `indices` is the record's word that has this octet's points.
  constexpr uint32_t codes(const uint32_t* points, uint32_t indices, unsigned octet) const {
    constexpr uint32_t sign = table_size(layout.table) / 2;
    const auto point = [&](unsigned index) {
      return points[(indices >> index % 4 * 8 & 0xFF) | (extras_ >> index * high_bits & ((1 << high_bits) - 1)) << 8];
    };
    const uint32_t signs = (signs_ >> octet & 0x11111111) * sign;
    if constexpr (layout.point_weights() == 8) return point(octet) | signs;
    return (point(2 * octet) + (point(2 * octet + 1) << 4)) | signs;
  }

 private:
  uint32_t extras_;
  uint32_t signs_;
};

}  // namespace ochre
