#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// A half scale, then 32 signed bytes. Flipping the top bit adds the layout's zero of 128.
void unpack(const uint8_t* __restrict block, const Fields& into) {
  into.scales[0] = load_half(block);
  uint8_t* codes = into.codes;
  for (int i = 0; i < 32; ++i) codes[i] = block[2 + i] ^ 0x80;
}

void encode(const float* __restrict weights, uint8_t* __restrict block) {
  const float scale = largest_size(weights) / 127;
  const float inverse = inverse_of(scale);
  store_half(scale, block);
  // Just under a half, so that the sum rounds as `std::lround` would.
  for (int i = 0; i < 32; ++i)
    block[2 + i] = static_cast<int>(weights[i] * inverse + std::copysign(0x1.FFFFFEp-2F, weights[i]));
}

}  // namespace

extern const Format q8_0_format{"Q8_0", LayoutId::int8_g32, unpack, encode};

}  // namespace ochre
