#include "weights/formats/fields.h"

namespace ochre {
namespace {

constexpr Layout layout = layout_of(LayoutId::iq2_s);

// A half, 32 low bytes of indices, 256 signs, two more bits for each index, then a nibble for each group's scale.
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = load_half(block);
  for (int strip = 0; strip < 8; ++strip) {
    LatticeFields fields{.scales = {block[74 + strip] & 15, block[74 + strip] >> 4},
                         .signs = load_word(block + 34 + 4 * strip)};
    for (int i = 0; i < 4; ++i) fields.indices[i] = block[2 + 4 * strip + i] | (block[66 + strip] >> 2 * i & 3) << 8;
    fields.write(layout, strip, into);
  }
}

}  // namespace

extern const Format iq2_s_format{"IQ2_S", LayoutId::iq2_s, unpack, nullptr};

}  // namespace ochre
