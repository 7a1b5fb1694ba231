#include "weights/formats/fields.h"

namespace ochre {
namespace {

constexpr Layout layout = layout_of(LayoutId::iq2_xxs);

// A half, then for each strip four bytes of indices and a word: 28 signs and the scale.
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = load_half(block);
  for (int strip = 0; strip < 8; ++strip) {
    const uint8_t* at = block + 2 + 8 * strip;
    const LatticeFields fields{{at[0], at[1], at[2], at[3]}, {at[7] >> 4}, spread_sevens(load_word(at + 4))};
    fields.write(layout, strip, into);
  }
}

}  // namespace

extern const Format iq2_xxs_format{"IQ2_XXS", LayoutId::iq2_xxs, unpack, nullptr};

}  // namespace ochre
