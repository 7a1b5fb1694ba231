#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// A 3-bit stream, then a byte of scale for each of two groups.
void unpack(const uint8_t* block, const Fields& into) {
  into.terms[0] = rocm_scale(block[12]) | rocm_scale(block[13]) << 8;
  unpack_stream<3, 32>(block, into.codes);
}

void encode(const float* weights, uint8_t* block) {
  uint8_t codes[32];
  round_under_small_floats<LayoutId::rocm3_g16>(weights, codes, block + 12);
  pack_stream<3, 32>(codes, block);
}

}  // namespace

extern const Format rocmfp3_format{"Q3_0_ROCMFPX", LayoutId::rocm3_g16, unpack, encode};

}  // namespace ochre
