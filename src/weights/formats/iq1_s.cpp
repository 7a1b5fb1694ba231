#include "weights/formats/fields.h"

namespace ochre {
namespace {

constexpr Layout layout = layout_of(LayoutId::iq1_s);

// A half, 32 low bytes of indices, then 16 bits for each strip: three of each index, three of scale, and the sign.
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = load_half(block);
  for (int strip = 0; strip < 8; ++strip) {
    const int rest = load_half(block + 34 + 2 * strip);
    LatticeFields fields{.scales = {rest >> 12 & 7}, .signs = rest >= 0x8000};
    for (int i = 0; i < 4; ++i) fields.indices[i] = block[2 + 4 * strip + i] | (rest >> 3 * i & 7) << 8;
    fields.write(layout, strip, into);
  }
}

}  // namespace

extern const Format iq1_s_format{"IQ1_S", LayoutId::iq1_s, unpack, nullptr};

}  // namespace ochre
