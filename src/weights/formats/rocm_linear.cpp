#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// A stream of sign-magnitude codes, in which negative zero denotes the most negative integer; then a byte of scale for
// each of two groups.
template <int bits>
void unpack(const uint8_t* block, const Fields& output) {
  constexpr int sign_bit = 1 << (bits - 1);
  output.terms[0] = rocm_scale(block[4 * bits]) | rocm_scale(block[4 * bits + 1]) << 8;
  uint8_t* codes = output.codes;
  unpack_stream<bits, 32>(block, codes);
  for (int i = 0; i < 32; ++i) codes[i] = codes[i] < sign_bit ? codes[i] + sign_bit : -codes[i] & (sign_bit - 1);
}

template <LayoutId id>
void encode(const float* weights, uint8_t* block) {
  constexpr int bits = layout_of(id).bits;
  constexpr int sign_bit = 1 << (bits - 1);
  uint8_t codes[32];
  round_under_small_floats<id>(weights, codes, block + 4 * bits);
  for (uint8_t& code : codes) code = code >= sign_bit ? code - sign_bit : sign_bit | (-code & (sign_bit - 1));
  pack_stream<bits, 32>(codes, block);
}

}  // namespace

extern const Format rocmfp5_format{"Q5_0_ROCMFPX", LayoutId::rocm5_g16, unpack<5>, encode<LayoutId::rocm5_g16>};
extern const Format rocmfp6_format{"Q6_0_ROCMFPX", LayoutId::rocm6_g16, unpack<6>, encode<LayoutId::rocm6_g16>};
extern const Format rocmfp7_format{"Q7_0_ROCMFPX", LayoutId::rocm7_g16, unpack<7>, encode<LayoutId::rocm7_g16>};

}  // namespace ochre
