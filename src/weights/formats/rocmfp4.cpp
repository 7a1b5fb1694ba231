#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// Nibbles as in Q4_0, then a byte of scale for each group.
template <int groups>
void unpack(const uint8_t* block, const Fields& into) {
  into.terms[0] = rocm_scale(block[16]) | (groups == 2 ? rocm_scale(block[17]) << 8 : 0);
  unpack_nibbles<16>(block, into.codes);
}

template <LayoutId id>
void encode(const float* weights, uint8_t* block) {
  uint8_t codes[32];
  round_under_small_floats<id>(weights, codes, block + 16);
  pack_nibbles<16>(codes, block);
}

}  // namespace

extern const Format rocmfp4_format{"Q4_0_ROCMFP4", LayoutId::rocm4_g16, unpack<2>, encode<LayoutId::rocm4_g16>};
extern const Format rocmfp4_fast_format{"Q4_0_ROCMFP4_FAST", LayoutId::rocm4_g32, unpack<1>,
                                        encode<LayoutId::rocm4_g32>};

}  // namespace ochre
