#pragma once

// Writing the cache, and making panels of halves from pages that are stored otherwise.
//
// Halves lie in panels that a product reads from start to end: keys[panel][dimension][position in the panel] and
// values[panel][position][dimension in the panel]. The last panel of values may be narrower.
//
// A quantised page is its codes and then its scales: [dimension][position] and [group][position] for keys, and the
// other way round for values. Codes of four bits are 8 too high, and dimension d of a group shares its byte with d
// + 16.
#include <cstring>

#include "backends/cpu/kernels/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace ochre::cpu::HWY_NAMESPACE {

constexpr int panel_width = 4 * lanes;

HWY_INLINE int key_index(int size, int slot, int at) {
  return (slot - slot % panel_width) * size + at * panel_width + slot % panel_width;
}

HWY_INLINE int value_index(int size, int slot, int at) {
  const int panel = at - at % panel_width;
  return panel * page_positions + slot * std::min(panel_width, size - panel) + at - panel;
}

// Clamps to the finite range, but keeps a NaN.
HWY_INLINE auto to_halves(Floats x) {
  const Floats limit = hn::Set(f32, largest_half);
  const Floats clamped = hn::IfThenElse(hn::Abs(x) > limit, hn::CopySign(limit, x), x);
  return hn::BitCast(narrow<uint16_t>, hn::DemoteTo(narrow<hwy::float16_t>, clamped));
}

template <class Byte>
struct QuantisedPage {
  PageFormat format;
  Byte* start;

  HWY_INLINE bool has_nibbles() const { return format.type == CacheType::q4_0; }
  HWY_INLINE int lines() const { return has_nibbles() ? format.size / 2 : format.size; }
  HWY_INLINE int shift(int at) const { return has_nibbles() ? at % cache_group / 16 * 4 : 0; }
  HWY_INLINE Byte* code(int slot, int at) const {
    const int line = has_nibbles() ? at / cache_group * 16 + at % 16 : at;
    return start + (format.holds_keys ? line * page_positions + slot : slot * lines() + line);
  }
  HWY_INLINE Byte* scale(int slot, int at) const {
    const int group = at / cache_group;
    const int index = format.holds_keys ? group * page_positions + slot : slot * (format.size / cache_group) + group;
    return start + lines() * page_positions + 2 * index;
  }
  // The lanes are positions of keys, or dimensions of values.
  HWY_INLINE Floats codes(int slot, int at) const {
    if (!has_nibbles()) return load_as_floats<int8_t>(code(slot, at));
    const Ints bytes = hn::PromoteTo(i32, hn::LoadU(narrow<uint8_t>, code(slot, at)));
    return hn::ConvertTo(f32, (hn::ShiftRightSame(bytes, shift(at)) & hn::Set(i32, 15)) - hn::Set(i32, 8));
  }
};

inline void store_head(const float* head, const PageFormat& format, uint8_t* page, int slot) {
  const int size = format.size;
  if (format.type == CacheType::f16) {
    auto* panels = reinterpret_cast<uint16_t*>(page);
    uint16_t halves[largest_head];
    for (int at = 0; at < size; at += lanes) {
      uint16_t* to = format.holds_keys ? halves + at : panels + value_index(size, slot, at);
      hn::StoreN(to_halves(load_some(head + at, size - at)), narrow<uint16_t>, to, size - at);
    }
    for (int at = 0; format.holds_keys && at < size; ++at) panels[key_index(size, slot, at)] = halves[at];
    return;
  }
  const QuantisedPage<uint8_t> to{format, page};
  for (int first = 0; first < size; first += cache_group) {
    uint32_t rank = 0;
    for (int at = first; at < first + cache_group; ++at) rank = std::max(rank, magnitude_rank(head[at]));
    const _Float16 scale = group_scale(format.type, rank);
    std::memcpy(to.scale(slot, first), &scale, sizeof scale);
    for (int at = first; at < first + cache_group; ++at) {
      const int code = group_code(format.type, head[at], scale) + (to.has_nibbles() ? 8 : 0);
      *to.code(slot, at) = to.shift(at) == 0 ? code : *to.code(slot, at) | code << 4;
    }
  }
}

inline void widen_page(const uint8_t* page, const PageFormat& format, int positions, uint16_t* panels) {
  const QuantisedPage<const uint8_t> from{format, page};
  const auto store = [&](Floats x, int index) HWY_ATTR {
    hn::StoreU(hn::BitCast(narrow<uint16_t>, hn::DemoteTo(narrow<hwy::float16_t>, x)), narrow<uint16_t>,
               panels + index);
  };
  for (int slot = 0; slot < positions; slot += format.holds_keys ? lanes : 1) {
    for (int first = 0; first < format.size; first += cache_group) {
      const Floats scales = load_as_floats<hwy::float16_t>(from.scale(slot, first));
      if (format.holds_keys) {
#pragma GCC unroll 4
        for (int at = first; at < first + cache_group; ++at) {
          store(from.codes(slot, at) * scales, key_index(format.size, slot, at));
        }
      } else {
        for (int at = first; at < first + cache_group; at += lanes) {
          store(from.codes(slot, at) * hn::BroadcastLane<0>(scales), value_index(format.size, slot, at));
        }
      }
    }
  }
}

// Three perfect shuffles transpose eight lines of eight.
inline void values_from_keys(const uint16_t* keys, int key_size, int size, int positions, uint16_t* values) {
  constexpr hn::Full128<uint16_t> eight;
  for (int slot = 0; slot < positions; slot += 8) {
    for (int at = 0; at < size; at += 8) {
      hn::Vec<decltype(eight)> lines[8];
      for (int i = 0; i < 8; ++i)
        lines[i] = hn::LoadU(eight, keys + key_index(key_size, slot, key_size - size + at + i));
#pragma GCC unroll 64
      for (int round = 0; round < 3; ++round) {
        hn::Vec<decltype(eight)> next[8];
        for (int i = 0; i < 4; ++i) {
          next[2 * i] = hn::InterleaveLower(eight, lines[i], lines[i + 4]);
          next[2 * i + 1] = hn::InterleaveUpper(eight, lines[i], lines[i + 4]);
        }
        for (int i = 0; i < 8; ++i) lines[i] = next[i];
      }
      for (int i = 0; i < 8; ++i) hn::StoreU(lines[i], eight, values + value_index(size, slot + i, at));
    }
  }
}

}  // namespace ochre::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
