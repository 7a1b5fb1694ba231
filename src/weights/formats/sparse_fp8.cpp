#include "weights/formats/sparse.h"

namespace ochre {
namespace {

// A half scale, 16 bytes of E4M3, then their places.
void unpack(const uint8_t* block, const Fields& into) {
  unpack_sparse<uint8_t>(block + 2, into.codes);
  into.scales[0] = has_e4m3_nan<16>(block + 2) ? half_nan : load_half(block);
}

void encode(const float* weights, uint8_t* block) {
  float kept[16];
  prune(weights, kept, block + 18);
  round_under_half<Element::e4m3, 16>(kept, block);
}

}  // namespace

extern const Format sparse_fp8_format{"2OF4_FP8", LayoutId::e4m3_sparse, unpack, encode};

}  // namespace ochre
