#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// Two's complement nibbles in the order of Q4_0, then a byte of scale. Flipping the top bit adds the layout's zero.
void unpack(const uint8_t* block, const Fields& output) {
  output.terms[0] = rocm_scale(block[16]);
  uint8_t* codes = output.codes;
  unpack_nibbles<16>(block, codes);
  for (int i = 0; i < 32; ++i) codes[i] ^= 8;
}

void encode(const float* weights, uint8_t* block) {
  uint8_t codes[32];
  round_under_small_floats<LayoutId::rocm_int4_g32>(weights, codes, block + 16);
  for (uint8_t& code : codes) code ^= 8;
  pack_nibbles<16>(codes, block);
}

}  // namespace

extern const Format rocmi4_format{"Q4_0_ROCMI4", LayoutId::rocm_int4_g32, unpack, encode};

}  // namespace ochre
