#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// A 2-bit stream whose codes denote -4, -1, 1 and 4, then a byte of scale for each of two groups. The layout's table
// has the order 1, 4, -1, -4.
void unpack(const uint8_t* block, const Fields& output) {
  output.terms[0] = rocm_scale(block[8]) | rocm_scale(block[9]) << 8;
  uint8_t* codes = output.codes;
  unpack_stream<2, 32>(block, codes);
  for (int i = 0; i < 32; ++i) codes[i] ^= codes[i] < 2 ? 3 : 2;
}

void encode(const float* weights, uint8_t* block) {
  uint8_t codes[32];
  round_under_small_floats<LayoutId::rocm2_g16>(weights, codes, block + 8);
  for (uint8_t& code : codes) code ^= code < 2 ? 2 : 3;
  pack_stream<2, 32>(codes, block);
}

}  // namespace

extern const Format rocmfp2_format{"Q2_0_ROCMFPX", LayoutId::rocm2_g16, unpack, encode};

}  // namespace ochre
