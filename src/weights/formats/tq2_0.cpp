#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// The codes as in Q2_K, then a half.
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = into.scales[1] = load_half(block + 64);
  unpack_pairs(block, into.codes);
}

void encode(const float* weights, uint8_t* block) {
  uint8_t codes[256];
  store_half(round_to_ternary<256>(weights, codes), block + 64);
  pack_pairs(codes, 0, block);
}

}  // namespace

extern const Format tq2_0_format{"TQ2_0", LayoutId::int2_g128, unpack, encode};

}  // namespace ochre
