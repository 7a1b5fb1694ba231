#include "weights/block_search.h"
#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// As Q4_1, with the codes of Q5_0.
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = load_word(block) ^ 0x80000000;
  unpack_five_bits(block + 4, into.codes);
}

void pack(const Fields& from, uint8_t* block) {
  store<4>(from.scales[0] ^ 0x80000000, block);
  pack_five_bits(from.codes, block + 4);
}

void encode(const float* weights, uint8_t* block) {
  uint8_t codes[32];
  uint32_t scale = round_to_range(weights, 31, codes);
  pack({codes, &scale}, block);
}

}  // namespace

extern const Format q5_1_format{"Q5_1", LayoutId::int5_min, unpack, encode, pack, search_group<LayoutId::int5_min>};

}  // namespace ochre
