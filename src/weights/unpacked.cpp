#include "weights/unpacked.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/numbers.h"
#include "weights/lattice.h"
#include "weights/log_scale.h"

namespace ochre {
namespace {

template <class T>
T item(const uint8_t* items, int index) {
  T found;
  std::memcpy(&found, items + index * sizeof(T), sizeof(T));
  return found;
}

float span_scale(Scale kind, uint32_t entry) {
  if (kind == Scale::none) return 1;
  if (kind == Scale::power) return power_scale(entry);
  if (kind == Scale::logarithmic) return host_log_scales.values[entry >> scale_index_shift];
  return kind == Scale::real ? std::bit_cast<float>(entry) : from_half(entry);
}

float group_scale(Terms kind, uint8_t term) {
  if (kind == Terms::none) return 1;
  if (kind == Terms::small_floats) return from_small_float(Element::e4m3, term);
  return kind == Terms::nibbles ? term & 15 : static_cast<int8_t>(term);
}

int group_min(Terms kind, uint32_t terms, int group) {
  return kind == Terms::none ? 1 : kind == Terms::nibbles ? terms >> (8 * group + 4) & 15 : terms >> 8;
}

template <LayoutId id>
void decode_sparse(const uint8_t* record, float scale, float* weights) {
  constexpr Layout layout = layout_of(id);
  const auto places = item<uint32_t>(record, layout.bits - 1);
  std::fill_n(weights, strip_columns, 0);
  for (int kept = 0; kept < strip_columns / 2; ++kept) {
    const int code = layout.element == Element::f16 ? item<uint16_t>(record, kept) : record[kept];
    weights[kept / 2 * 4 + (places >> 2 * kept & 3)] = scale * from_small_float(layout.element, code);
  }
}

template <LayoutId id>
void decode_lattice(const uint8_t* record, float scale, uint32_t terms, float* weights) {
  constexpr Layout layout = layout_of(id);
  const LatticeStrip<id> strip(item<uint32_t>(record, layout.bits - 1), terms);
  for (int octet = 0; octet < 4; ++octet) {
    const auto indices = item<uint32_t>(record, octet * 2 / layout.point_weights());
    const uint32_t codes = strip.codes(host_point_codes<layout.points>.at, indices, octet);
    const float slope = scale * strip.group_scale(8 * octet / layout.group);
    for (int i = 0; i < 8; ++i) weights[8 * octet + i] = slope * layout.value(codes >> (i % 4 * 8 + i / 4 * 4) & 15);
  }
}

template <LayoutId id>
void decode_strip(const uint8_t* codes, uint32_t entry, uint32_t terms, int index_in_span, float* weights) {
  constexpr Layout layout = layout_of(id);
  constexpr int run = strip_columns / layout.strip_groups();
  const float scale = span_scale(layout.scale, entry) * layout.unit();
  if constexpr (layout.is_sparse) {
    decode_sparse<id>(codes, scale, weights);
  } else if constexpr (layout.is_lattice()) {
    decode_lattice<id>(codes, scale, terms, weights);
  } else {
    for (int group = 0; group < layout.strip_groups(); ++group) {
      const float slope =
          scale * (layout.terms == Terms::gains ? get_group_gain(entry, index_in_span * layout.strip_groups() + group)
                                                : group_scale(layout.terms, terms >> 8 * group));
      const float min = layout.has_min() ? from_half(entry >> 16) * group_min(layout.terms, terms, group) : 0;
      for (int i = group * run; i < (group + 1) * run; ++i)
        weights[i] =
            slope * (layout.is_integer() ? layout.value(codes[i]) : from_small_float(layout.element, codes[i])) - min;
    }
  }
}

// Bit j of the byte goes to the bottom of weight j's nibble.
constexpr uint32_t spread_signs(uint32_t byte) {
  return ((byte & 15) * 0x00204081 & 0x01010101) | ((byte >> 4) * 0x00204081 & 0x01010101) << 4;
}

}  // namespace

void Unpacked::resize(const Layout& layout, size_t weights) {
  const size_t strip_count = divide_up(weights, strip_columns);
  codes.resize(strip_count * strip_code_bytes(layout));
  scales.resize(divide_up(weights, layout.span));
  terms.resize(strip_count);
}

void Unpacked::decode(LayoutId layout, std::span<float> weights) const {
  with_layout(layout, [&]<LayoutId id>() {
    constexpr Layout fields = layout_of(id);
    if constexpr (!fields.is_plain()) {
      constexpr size_t span_strips = fields.span / strip_columns;
      for (size_t strip = 0; strip * strip_columns < weights.size(); ++strip) {
        const std::span<float> output = weights.subspan(strip * strip_columns);
        const bool is_partial = output.size() < strip_columns;
        float padded[strip_columns];
        decode_strip<id>(&codes[strip * strip_code_bytes(fields)], scales[strip / span_strips], terms[strip],
                         strip % span_strips, is_partial ? padded : output.data());
        if (is_partial) std::copy_n(padded, output.size(), output.data());
      }
    }
  });
}

void LatticeFields::write(const Layout& layout, int strip, const Fields& into) const {
  uint8_t* record = into.codes + strip * strip_code_bytes(layout);
  uint32_t extras = layout.has_sign_word() ? 0 : signs << layout.signs_at();
  for (int point = 0; point < layout.strip_points(); ++point) {
    record[point] = static_cast<uint8_t>(indices[point]);
    extras |= indices[point] >> 8 << point * layout.point_high_bits();
  }
  for (int group = 0; group < layout.strip_groups(); ++group)
    extras |= scales[group] << (layout.group_scales_at() + group * layout.group_scale_bits());
  if (layout.has_sign_word()) {
    uint32_t word = 0;
    for (int octet = 0; octet < 4; ++octet) word |= spread_signs(signs >> 8 * octet & 0xFF) << octet;
    if (layout.signs == Signs::even) {
      word = (word & 0x0FFFFFFF) | extras << 28;
      extras >>= 4;
    }
    std::memcpy(record + layout.strip_points(), &word, sizeof word);
  }
  into.terms[strip] = extras;
}

}  // namespace ochre
