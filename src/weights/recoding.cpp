#include "weights/recoding.h"

#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// `fields` has a scale for every `span` weights, which is a whole number of the format's blocks.
void pack(const Format& format, Unpacked& fields, int span, std::span<std::byte> blocks) {
  const gguf::TensorType& type = format.type();
  auto* bytes = reinterpret_cast<uint8_t*>(blocks.data());
  for (size_t at = 0; at < fields.codes.size(); at += type.block_weights, bytes += type.block_bytes)
    format.pack_block({&fields.codes[at], &fields.scales[at / span], nullptr}, bytes);
}

}  // namespace

bool can_regroup(const Format& from, const Format& to) {
  return from.layout == LayoutId::int2_g128 && to.pack_block != nullptr &&
         (to.layout == LayoutId::int2_g128 || to.layout == LayoutId::int2_g64);
}

void regroup(const Format& from, std::span<const std::byte> blocks, const Format& to, std::span<std::byte> into) {
  Unpacked fields;
  from.unpack(blocks, fields);
  pack(to, fields, layout_of(from.layout).span, into);
}

bool has_fp8_codes(const Format& format) {
  return layout_of(format.layout).is_small_float() && layout_of(format.layout).bits == 8;
}

void encode_stochastically(const Format& format, std::span<const float> weights, std::span<std::byte> blocks,
                           std::seed_seq& seed) {
  const Layout layout = layout_of(format.layout);
  std::mt19937 random(seed);
  Unpacked fields;
  format.encode(weights, blocks);
  format.unpack(blocks, fields);
  for (size_t strip = 0; strip < fields.scales.size(); ++strip) {
    const uint32_t entry = fields.scales[strip];
    const float inverse = inverse_of(layout.scale == Scale::power ? power_scale(entry) : from_half(entry));
    for (size_t i = strip * strip_columns; i < (strip + 1) * strip_columns; ++i) {
      uint8_t& code = fields.codes[i];
      const float size = std::min(std::abs(weights[i] * inverse), largest_small_float(layout.element));
      const float nearest = from_small_float(layout.element, code & 0x7F);
      if (size == nearest) continue;
      const uint8_t other = code + (size > nearest ? 1 : -1);
      const float odds = (size - nearest) / (from_small_float(layout.element, other & 0x7F) - nearest);
      if (random() < odds * 0x1p32) code = other;
    }
  }
  pack(format, fields, layout.span, blocks);
}

}  // namespace ochre
