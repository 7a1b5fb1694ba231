#include "weights/formats/fields.h"

namespace ochre {
namespace {

constexpr Layout layout = layout_of(LayoutId::iq1_m);

// 32 low bytes of indices; a nibble for each, with three more bits and a sign; then four times 16 bits, with four
// scales of three bits and a nibble of the half.
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = block[49] >> 4 | (block[51] & 0xF0) | (block[53] & 0xF0) << 4 | (block[55] & 0xF0) << 8;
  for (int strip = 0; strip < 8; ++strip) {
    const int scales = load_half(block + 48 + strip / 2 * 2) >> strip % 2 * 6;
    LatticeFields fields{.scales = {scales & 7, scales >> 3 & 7}};
    for (int i = 0; i < 4; ++i) {
      const int rest = load_half(block + 32 + 2 * strip) >> 4 * i;
      fields.indices[i] = block[4 * strip + i] | (rest & 7) << 8;
      fields.signs |= (rest >> 3 & 1) << i;
    }
    fields.write(layout, strip, into);
  }
}

}  // namespace

extern const Format iq1_m_format{"IQ1_M", LayoutId::iq1_m, unpack, nullptr};

}  // namespace ochre
