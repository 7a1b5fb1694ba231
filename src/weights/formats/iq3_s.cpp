#include "weights/formats/fields.h"

namespace ochre {
namespace {

constexpr Layout layout = layout_of(LayoutId::iq3_s);

// A half, 64 low bytes of indices, one more bit for each, 256 signs, then a nibble for each strip's scale.
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = load_half(block);
  for (int strip = 0; strip < 8; ++strip) {
    LatticeFields fields{.scales = {block[106 + strip / 2] >> strip % 2 * 4 & 15},
                         .signs = load_word(block + 74 + 4 * strip)};
    for (int i = 0; i < 8; ++i) fields.indices[i] = block[2 + 8 * strip + i] | (block[66 + strip] >> i & 1) << 8;
    fields.write(layout, strip, into);
  }
}

}  // namespace

extern const Format iq3_s_format{"IQ3_S", LayoutId::iq3_s, unpack, nullptr};

}  // namespace ochre
