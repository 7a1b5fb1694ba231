#include "weights/block_search.h"
#include "weights/formats/fields.h"

namespace ochre {
namespace {

// 16 bytes of scales, then four runs of 32 bytes that each hold two groups as nibbles.
void unpack(const uint8_t* block, const Fields& into) {
  unpack_super_scales(block, into);
  for (int run = 0; run < 4; ++run) unpack_nibbles<32>(block + 16 + 32 * run, into.codes + 64 * run);
}

void pack(const Fields& from, uint8_t* block) {
  pack_super_scales(from, block);
  for (int run = 0; run < 4; ++run) pack_nibbles<32>(from.codes + 64 * run, block + 16 + 32 * run);
}

}  // namespace

extern const Format q4_k_format{
    "Q4_K", LayoutId::int4_super, unpack, nullptr, pack, SpanSearch<LayoutId::int4_super, 6>::search};

}  // namespace ochre
