#include "weights/block_search.h"
#include "weights/formats/fields.h"

namespace ochre {
namespace {

// The bytes of Q4_0.
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = load_half(block);
  unpack_nibbles<16>(block + 2, into.codes);
}

void pack(const Fields& from, uint8_t* block) {
  store<2>(from.scales[0], block);
  pack_nibbles<16>(from.codes, block + 2);
}

}  // namespace

extern const Format iq4_nl_format{
    "IQ4_NL", LayoutId::curve4_g32, unpack, nullptr, pack, search_group<LayoutId::curve4_g32>};

}  // namespace ochre
