#include "weights/formats/fields.h"

namespace ochre {
namespace {

constexpr Layout layout = layout_of(LayoutId::iq2_xs);

// A half; 16 bits for each octet, nine of index and seven signs; then a nibble for each group's scale.
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = load_half(block);
  for (int strip = 0; strip < 8; ++strip) {
    LatticeFields fields{.scales = {block[66 + strip] & 15, block[66 + strip] >> 4}};
    for (int i = 0; i < 4; ++i) {
      const int octet = load_half(block + 2 + 8 * strip + 2 * i);
      fields.indices[i] = octet & 511;
      fields.signs |= octet >> 9 << 8 * i;
    }
    fields.write(layout, strip, into);
  }
}

}  // namespace

extern const Format iq2_xs_format{"IQ2_XS", LayoutId::iq2_xs, unpack, nullptr};

}  // namespace ochre
