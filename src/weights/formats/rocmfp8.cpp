#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// 32 signed bytes, then a byte of scale, which a half holds exactly.
void unpack(const uint8_t* __restrict block, const Fields& into) {
  into.scales[0] = to_half(from_small_float(Element::e4m3, rocm_scale(block[32])) / 2);
  uint8_t* codes = into.codes;
  for (int i = 0; i < 32; ++i) codes[i] = block[i] ^ 0x80;
}

void encode(const float* weights, uint8_t* block) {
  block[32] = round_under_small_float<LayoutId::int8_g32>(weights, block);
  for (int i = 0; i < 32; ++i) block[i] ^= 0x80;
}

}  // namespace

extern const Format rocmfp8_format{"Q8_0_ROCMFPX", LayoutId::int8_g32, unpack, encode};

}  // namespace ochre
