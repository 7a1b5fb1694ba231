#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// A byte of exponent, then a 6-bit stream of E3M2.
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = block[0];
  unpack_stream<6, 32>(block + 1, into.codes);
}

void encode(const float* weights, uint8_t* block) {
  uint8_t codes[32];
  block[0] = round_under_power<Element::e3m2>(weights, codes);
  pack_stream<6, 32>(codes, block + 1);
}

}  // namespace

extern const Format mxfp6_format{"MXFP6", LayoutId::e3m2_power, unpack, encode};

}  // namespace ochre
