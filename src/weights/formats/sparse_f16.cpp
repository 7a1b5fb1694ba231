#include "weights/formats/sparse.h"

namespace ochre {
namespace {

// 16 halves, then their places.
void unpack(const uint8_t* block, const Fields& into) {
  unpack_sparse<uint16_t>(block, into.codes);
}

void encode(const float* weights, uint8_t* block) {
  float kept[16];
  prune(weights, kept, block + 32);
  for (int i = 0; i < 16; ++i) store_half(kept[i], block + 2 * i);
}

}  // namespace

extern const Format sparse_f16_format{"2OF4_F16", LayoutId::f16_sparse, unpack, encode};

}  // namespace ochre
