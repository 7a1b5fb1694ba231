#include "weights/block_search.h"
#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// A half scale, then the codes.
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = load_half(block);
  unpack_five_bits(block + 2, into.codes);
}

void pack(const Fields& from, uint8_t* block) {
  store<2>(from.scales[0], block);
  pack_five_bits(from.codes, block + 2);
}

void encode(const float* weights, uint8_t* block) {
  uint8_t codes[32];
  uint32_t scale = to_half(round_to_line(weights, 16, codes));
  pack({codes, &scale}, block);
}

}  // namespace

extern const Format q5_0_format{"Q5_0", LayoutId::int5_g32, unpack, encode, pack, search_group<LayoutId::int5_g32>};

}  // namespace ochre
