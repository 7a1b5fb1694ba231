#include "weights/block_search.h"
#include "weights/formats/fields.h"

namespace ochre {
namespace {

// As Q4_K, with 32 bytes of top bits before the nibbles.
void unpack(const uint8_t* __restrict block, const Fields& into) {
  unpack_super_scales(block, into);
  uint8_t* codes = into.codes;
  for (int run = 0; run < 4; ++run) unpack_nibbles<32>(block + 48 + 32 * run, codes + 64 * run);
  unpack_top_bits(block + 16, 4, codes);
}

void pack(const Fields& from, uint8_t* block) {
  pack_super_scales(from, block);
  for (int run = 0; run < 4; ++run) pack_nibbles<32>(from.codes + 64 * run, block + 48 + 32 * run);
  pack_top_bits(from.codes, 4, block + 16);
}

}  // namespace

extern const Format q5_k_format{
    "Q5_K", LayoutId::int5_super, unpack, nullptr, pack, SpanSearch<LayoutId::int5_super, 6>::search};

}  // namespace ochre
