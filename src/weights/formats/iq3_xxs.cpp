#include "weights/formats/fields.h"

namespace ochre {
namespace {

constexpr Layout layout = layout_of(LayoutId::iq3_xxs);

// A half, 64 bytes of indices, then a word for each strip: 28 signs and the scale.
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = load_half(block);
  for (int strip = 0; strip < 8; ++strip) {
    const uint8_t* rest = block + 66 + 4 * strip;
    LatticeFields fields{.scales = {rest[3] >> 4}, .signs = spread_sevens(load_word(rest))};
    std::copy_n(block + 2 + 8 * strip, 8, fields.indices);
    fields.write(layout, strip, into);
  }
}

}  // namespace

extern const Format iq3_xxs_format{"IQ3_XXS", LayoutId::iq3_xxs, unpack, nullptr};

}  // namespace ochre
