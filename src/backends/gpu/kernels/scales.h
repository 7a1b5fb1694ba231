#pragma once

// What the codes of a block are scaled by.
#include "backends/device/packing.h"
#include "backends/gpu/arch/arch.h"
#include "weights/lattice.h"
#include "weights/log_scale.h"

namespace ochre::gpu {

// A template, so that only the code objects that use the table contain it.
template <LayoutId id>
DEVICE_DATA LogScales device_log_scales;

// An index that is not a constant would send the vector to scratch memory.
DEVICE uint32_t word_of(Piece piece, unsigned index) {
  const auto pairs = as<Vector<uint64_t, 2>>(piece);
  const uint64_t is_second = -uint64_t{index >> 1 & 1};
  return ((pairs.x & ~is_second) | (pairs.y & is_second)) >> 32 * (index & 1);
}

// One block's entries in the scales and terms planes. A `group` is of 32 weights, and has two halves.
template <LayoutId id>
struct BlockScales {
  static constexpr Packing packing = packing_of(id);

  uint64_t entries;
  Piece words;  // one for each group: entries that are too wide for the above, or a lattice's signs
  uint32_t terms[3];

  // A half, where it is one.
  DEVICE auto scale(unsigned group) const {
    if constexpr (packing.scale == Scale::none) {
      return 1.0F;
    } else if constexpr (packing.scale == Scale::power) {
      return power_scale(static_cast<uint8_t>(entry(group)));
    } else if constexpr (packing.scale == Scale::real) {
      return as<float>(entry(group));
    } else if constexpr (packing.scale == Scale::logarithmic) {
      return device_log_scales<id>.values[entry(group) >> scale_index_shift];
    } else {
      return as<Half>(static_cast<uint16_t>(entry(group)));
    }
  }
  DEVICE Half min_scale(unsigned group) const { return as<Half>(static_cast<uint16_t>(entry(group) >> 16)); }

  DEVICE LatticeStrip<id> lattice(unsigned group) const {
    return {word_of(words, group), term(group, 0) | term(group, 1) << 8 | term(group, 2) << 16};
  }

  // An integer, where it is one.
  DEVICE auto group_scale(unsigned group, int half) const {
    const int index = packing.group < group_weights ? half : 0;
    if constexpr (packing.terms == Terms::none) {
      return 1;
    } else if constexpr (packing.terms == Terms::small_floats) {
      return float{as<Half>(static_cast<uint16_t>(term(group, index) << 7))} * small_float_gain(Element::e4m3);
    } else if constexpr (packing.terms == Terms::gains) {
      return get_group_gain(entry(group), 2 * group + index);
    } else if constexpr (packing.terms == Terms::lattice) {
      return lattice(group).group_scale(index);
    } else if constexpr (packing.terms == Terms::nibbles) {
      return static_cast<int>(term(group, index) & 15);
    } else {
      return int{static_cast<int8_t>(term(group, index))};
    }
  }
  DEVICE int group_min(unsigned group, int half) const {
    return packing.terms == Terms::none ? 1 : packing.terms == Terms::nibbles ? term(group, half) >> 4 : term(group, 1);
  }

  // A weight is slope * value - offset.
  DEVICE float slope(unsigned group, int half) const {
    return float{scale(group)} * packing_of(id).unit() * group_scale(group, half);
  }
  DEVICE float offset(unsigned group, int half) const {
    return packing_of(id).has_min() ? float{min_scale(group)} * group_min(group, half) : 0.0F;
  }

 private:
  DEVICE uint32_t entry(unsigned group) const {
    if constexpr (packing.block_scale_bytes() == sizeof(Piece)) return word_of(words, group);
    return entries >> 8 * packing_of(id).scale_bytes() * (group * group_weights / packing.span);
  }
  DEVICE uint32_t term(unsigned group, int byte) const { return terms[byte] >> 8 * group & 0xFF; }
};

}  // namespace ochre::gpu
