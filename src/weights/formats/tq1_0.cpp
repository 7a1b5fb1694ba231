#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// Runs of 32, 16 and 4 bytes of base-3 digits, then a half.
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = into.scales[1] = load_half(block + 52);
  unpack_digits<32, 5>(block, into.codes);
  unpack_digits<16, 5>(block + 32, into.codes + 160);
  unpack_digits<4, 4>(block + 48, into.codes + 240);
}

void encode(const float* weights, uint8_t* block) {
  uint8_t codes[256];
  store_half(round_to_ternary<256>(weights, codes), block + 52);
  pack_digits<32, 5>(codes, block);
  pack_digits<16, 5>(codes + 160, block + 32);
  pack_digits<4, 4>(codes + 240, block + 48);
}

}  // namespace

extern const Format tq1_0_format{"TQ1_0", LayoutId::int2_g128, unpack, encode};

}  // namespace ochre
