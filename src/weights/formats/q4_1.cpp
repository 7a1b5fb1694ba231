#include "weights/block_search.h"
#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// A half scale, a half that is added, then nibbles as in Q4_0. The layout subtracts its minimum.
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = load_word(block) ^ 0x80000000;
  unpack_nibbles<16>(block + 4, into.codes);
}

void pack(const Fields& from, uint8_t* block) {
  store<4>(from.scales[0] ^ 0x80000000, block);
  pack_nibbles<16>(from.codes, block + 4);
}

void encode(const float* weights, uint8_t* block) {
  uint8_t codes[32];
  uint32_t scale = round_to_range(weights, 15, codes);
  pack({codes, &scale}, block);
}

}  // namespace

extern const Format q4_1_format{"Q4_1", LayoutId::int4_min, unpack, encode, pack, search_group<LayoutId::int4_min>};

}  // namespace ochre
