#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// A half scale, then a stream of signed nibbles. Flipping the top bit adds the layout's zero of 8.
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = load_half(block);
  uint8_t* codes = into.codes;
  unpack_stream<4, 32>(block + 2, codes);
  for (int i = 0; i < 32; ++i) codes[i] ^= 8;
}

void encode(const float* weights, uint8_t* block) {
  uint8_t codes[32];
  store_half(round_to_line(weights, 8, codes), block);
  for (uint8_t& code : codes) code ^= 8;
  pack_stream<4, 32>(codes, block + 2);
}

}  // namespace

extern const Format iu4_format{"IU4", LayoutId::int4_g32, unpack, encode};

}  // namespace ochre
