#pragma once

// Reading the codes and scales of a tile, for one vector of its rows. `half` says which.
#include <algorithm>
#include <array>
#include <bit>

#include "backends/cpu/kernels/vectors.h"
#include "weights/lattice.h"
#include "weights/log_scale.h"

namespace ochre::cpu {

// Products take unsigned bytes, which exceed the weights' values by this.
constexpr int code_zero(const Layout& layout) {
  int zero = layout.zero;
  for (int code = 0; layout.has_table() && code < table_size(layout.table); ++code)
    zero = std::max(zero, -layout.value(code));
  return zero;
}

constexpr int operand_bits(const Layout& layout) {
  return layout.has_table() ? std::bit_width(2U * code_zero(layout)) : layout.bits;
}

// Bits `shift` onward of each code's operand, under a mask.
template <LayoutId id, int shift, int mask>
constexpr auto operand_table = [] {
  std::array<uint8_t, 16> table{};
  for (int code = 0; code < table_size(layout_of(id).table); ++code)
    table[code] = (layout_of(id).value(code) + code_zero(layout_of(id))) >> shift & mask;
  return table;
}();

}  // namespace ochre::cpu

HWY_BEFORE_NAMESPACE();
namespace ochre::cpu::HWY_NAMESPACE {

constexpr int tile_rows = 2 * lanes;
constexpr int line_bytes = 4 * tile_rows;
constexpr bool has_quad_dot = HWY_TARGET <= HWY_AVX3_DL;

HWY_INLINE Words load_line(const uint8_t* lines, int line) {
  return hn::BitCast(u32, hn::LoadU(u8, lines + line * line_bytes));
}

HWY_INLINE Words load_bytes(const uint8_t* bytes) {
  return hn::PromoteTo(u32, hn::LoadU(narrow<uint8_t>, bytes));
}

HWY_INLINE Words field_of(Words words, int shift, uint32_t mask) {
  return hn::ShiftRightSame(words, shift) & hn::Set(u32, mask);
}

// From the low 16 bits. Going through halves keeps slow subnormal floats out.
HWY_INLINE Floats from_halves(Words words) {
  return hn::PromoteTo(f32, hn::BitCast(narrow<hwy::float16_t>, hn::TruncateTo(narrow<uint16_t>, words)));
}

// Moves a field of each byte to bit `to`, and clears the rest.
HWY_INLINE Bytes extract(const uint8_t* lines, BitField field, int to) {
  const auto words = hn::BitCast(u16, load_line(lines, field.line));
  const auto moved =
      field.shift >= to ? hn::ShiftRightSame(words, field.shift - to) : hn::ShiftLeftSame(words, to - field.shift);
  return hn::BitCast(u8, moved) & hn::Set(u8, field.mask() << to);
}

// A narrow code stays where it lies in its nibble, which saves a shift. The activations' scale makes up for that.
template <LayoutId id>
HWY_INLINE Bytes stored_codes(const uint8_t* lines, int strip, int quad) {
  constexpr SpanShape shape = span_shape(layout_of(id).is_lattice() ? LayoutId::int4_g32 : id);
  Bytes codes = extract(lines, shape.low_field(strip, quad), strip * shape.bits);
  if constexpr (shape.high_bits() > 0) codes |= extract(lines, shape.high_field(quad), shape.low_bits());
  if constexpr (shape.top_bits() > 0) codes |= extract(lines, shape.top_field(quad), shape.bits - shape.top_bits());
  return codes;
}

// The operands of one quad. Without a quad dot, eight bits are taken as two planes of four.
template <LayoutId id>
HWY_INLINE Bytes load_codes(const uint8_t* lines, int strip, int quad, int plane) {
  constexpr bool has_planes = operand_bits(layout_of(id)) == 8 && !has_quad_dot;
  if constexpr (layout_of(id).has_table()) {
    const auto& table = !has_planes  ? operand_table<id, 0, 0xFF>
                        : plane == 0 ? operand_table<id, 0, 15>
                                     : operand_table<id, 4, 15>;
    return hn::TableLookupBytes(hn::LoadDup128(u8, table.data()), stored_codes<id>(lines, strip, quad));
  }
  return has_planes ? extract(lines, {quad, 4 * plane, 4}, 0) : stored_codes<id>(lines, strip, quad);
}

// A lattice's slab becomes one with two group scales and four lines of nibbles, by the rules of `LatticeStrip`.
constexpr int expanded_bytes = 2 * tile_rows + 4 * line_bytes;

template <LayoutId id>
HWY_NOINLINE void expand_lattice(const uint8_t* slab, uint8_t* into) {
  constexpr SpanShape shape = span_shape(id);
  constexpr int octet_points = 8 / shape.point_weights();
  for (int half = 0; half < 2; ++half) {
    const uint8_t* lines = slab + shape.lines_at() * tile_rows + 4 * half * lanes;
    Words extras = hn::Zero(u32);
    for (int byte = 0; byte < shape.term_bytes(); ++byte)
      extras |= hn::ShiftLeftSame(load_bytes(slab + byte * tile_rows + half * lanes), 8 * byte);
    Words signs = load_line(lines, shape.bits - 1);
    if constexpr (shape.signs == Signs::even) {
      extras = hn::ShiftLeft<4>(extras) | hn::ShiftRight<28>(signs);
      Words folded = signs ^ hn::ShiftLeft<16>(signs);
      folded ^= hn::ShiftLeft<8>(folded);
      signs ^= (folded ^ hn::ShiftLeft<4>(folded)) & hn::Set(u32, 0xF0000000);
    } else if constexpr (!shape.has_sign_word()) {
      signs = field_of(extras, shape.signs_at(), 15) * hn::Set(u32, shape.signs == Signs::strip ? ~0U : 0x11111111);
    }
    for (int group = 0; group < shape.strip_groups(); ++group) {
      constexpr int bits = shape.group_scale_bits();
      const Words scale = field_of(extras, shape.group_scales_at() + group * bits, (1 << bits) - 1);
      hn::StoreU(hn::TruncateTo(narrow<uint8_t>, scale + scale + hn::Set(u32, 1)), narrow<uint8_t>,
                 into + group * tile_rows + half * lanes);
    }
#pragma GCC unroll 64
    for (int octet = 0; octet < 4; ++octet) {
      Words codes = hn::ShiftLeft<table_size(shape.table) == 8 ? 2 : 3>(field_of(signs, octet, 0x11111111));
#pragma GCC unroll 64
      for (int point = octet * octet_points; point < (octet + 1) * octet_points; ++point) {
        constexpr int bits = shape.point_high_bits();
        const Words index = field_of(load_line(lines, point / 4), point % 4 * 8, 0xFF) |
                            hn::ShiftLeft<8>(field_of(extras, point * bits, (1 << bits) - 1));
        codes |= hn::ShiftLeftSame(hn::GatherIndex(u32, host_point_codes<shape.points>.at, hn::BitCast(i32, index)),
                                   point % octet_points * 4);
      }
      hn::StoreU(hn::BitCast(u8, codes), u8, into + 2 * tile_rows + octet * line_bytes + 4 * half * lanes);
    }
  }
}

template <LayoutId id>
HWY_INLINE Floats load_span_scales(const uint8_t* span, int half) {
  constexpr Scale kind = layout_of(id).scale;
  if constexpr (kind == Scale::none) return hn::Set(f32, 1);
  if constexpr (kind == Scale::power) return hn::BitCast(f32, hn::ShiftLeft<23>(load_bytes(span + half * lanes)));
  if constexpr (kind == Scale::real) return load_as_floats<float>(span + 4 * half * lanes);
  if constexpr (kind == Scale::logarithmic) {
    const Words indices = hn::ShiftRight<scale_index_shift>(load_line(span + 4 * half * lanes, 0));
    return hn::GatherIndex(f32, host_log_scales.values, hn::BitCast(i32, indices));
  }
  return load_as_floats<hwy::float16_t>(span + 2 * half * lanes);
}

// `group_index` counts from the start of the span.
HWY_INLINE Floats load_group_gains(const uint8_t* span, int half, int group_index) {
  const Words entries = load_line(span + 4 * half * lanes, 0);
  const Words indices = field_of(entries, gain_index_bits * group_index, std::size(group_gains) - 1);
  return hn::TableLookupLanes(hn::LoadDup128(f32, group_gains), hn::IndicesFromVec(f32, indices));
}

// `terms` is the group's own byte.
template <LayoutId id>
HWY_INLINE Floats load_group_scales(const uint8_t* terms) {
  constexpr Terms kind = layout_of(id).terms;
  if constexpr (kind == Terms::nibbles) return hn::ConvertTo(f32, hn::BitCast(i32, field_of(load_bytes(terms), 0, 15)));
  if constexpr (kind == Terms::small_floats)
    return from_halves(hn::ShiftLeft<7>(load_bytes(terms))) * hn::Set(f32, small_float_gain(Element::e4m3));
  return load_as_floats<int8_t>(terms);
}

template <LayoutId id>
HWY_INLINE Floats load_minimums(const uint8_t* span, int half, const uint8_t* terms) {
  constexpr SpanShape shape = span_shape(id);
  const Floats scales = load_as_floats<hwy::float16_t>(span + shape.min_scale_at() * tile_rows + 2 * half * lanes);
  if constexpr (shape.terms == Terms::nibbles)
    return scales * hn::ConvertTo(f32, hn::BitCast(i32, hn::ShiftRight<4>(load_bytes(terms))));
  if constexpr (shape.terms == Terms::scale_and_min) return scales * load_as_floats<int8_t>(terms + tile_rows);
  return scales;
}

// The small float at bit `shift` of each word, over its `small_float_gain`.
template <Element element>
HWY_INLINE Floats small_floats_at(Words words, int shift) {
  if constexpr (element == Element::f16) return from_halves(hn::ShiftRightSame(words, shift));
  const Words byte = hn::ShiftLeft<8>(hn::ShiftRightSame(words, shift));
  if constexpr (element == Element::e5m2) return from_halves(byte);
  if constexpr (element == Element::e3m2) return from_halves((byte + hn::Set(u32, 0x6000)) & hn::Set(u32, 0x9F00));
  return from_halves(field_of(byte, 1, 0x3F80) | (byte & hn::Set(u32, 0x8000)));
}

template <LayoutId id>
HWY_INLINE void load_small_floats(const uint8_t* lines, int quad, Floats scale, Floats (&weights)[4]) {
  constexpr SpanShape shape = span_shape(id);
  if constexpr (shape.is_sparse) {
    constexpr int bits = shape.element == Element::f16 ? 16 : 8;
    const Words kept = load_line(lines, quad * bits / 16);
    const Words places = load_line(lines, shape.bits - 1);
    const Floats first = small_floats_at<shape.element>(kept, 2 * quad * bits % 32) * scale;
    const Floats second = small_floats_at<shape.element>(kept, (2 * quad + 1) * bits % 32) * scale;
#pragma GCC unroll 64
    for (uint32_t i = 0; i < 4; ++i) {
      weights[i] = hn::IfThenElse(
          hn::RebindMask(f32, field_of(places, 4 * quad, 3) == hn::Set(u32, i)), first,
          hn::IfThenElseZero(hn::RebindMask(f32, field_of(places, 4 * quad + 2, 3) == hn::Set(u32, i)), second));
    }
  } else {
    const Words codes = hn::BitCast(u32, stored_codes<id>(lines, 0, quad));
#pragma GCC unroll 64
    for (int i = 0; i < 4; ++i) weights[i] = small_floats_at<shape.element>(codes, 8 * i) * scale;
  }
}

}  // namespace ochre::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
