#include "weights/block_search.h"
#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// A half scale, then 16 bytes: weights 0 to 15 in the low nibbles, and 16 to 31 in the high ones.
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = load_half(block);
  unpack_nibbles<16>(block + 2, into.codes);
}

void pack(const Fields& from, uint8_t* block) {
  store<2>(from.scales[0], block);
  pack_nibbles<16>(from.codes, block + 2);
}

void encode(const float* weights, uint8_t* block) {
  uint8_t codes[32];
  uint32_t scale = to_half(round_to_line(weights, 8, codes));
  pack({codes, &scale}, block);
}

}  // namespace

extern const Format q4_0_format{"Q4_0", LayoutId::int4_g32, unpack, encode, pack, search_group<LayoutId::int4_g32>};

}  // namespace ochre
