#include "weights/block_search.h"
#include "weights/formats/fields.h"

namespace ochre {
namespace {

// 128 bytes of nibbles, 64 of top bit pairs, 16 signed group scales, then a half. Each half of the block takes 64 bytes
// of the first and 32 of the second, where pair q of byte i belongs to weight 32q + i.
void unpack(const uint8_t* __restrict block, const Fields& into) {
  into.scales[0] = load_half(block + 208);
  for (int strip = 0; strip < 8; ++strip) into.terms[strip] = load_half(block + 192 + 2 * strip);
  for (int half = 0; half < 2; ++half) {
    uint8_t* codes = into.codes + 128 * half;
    unpack_nibbles<64>(block + 64 * half, codes);
    for (int pair = 0; pair < 4; ++pair) {
      for (int i = 0; i < 32; ++i) codes[32 * pair + i] |= (block[128 + 32 * half + i] >> 2 * pair & 3) << 4;
    }
  }
}

void pack(const Fields& from, uint8_t* block) {
  store<2>(from.scales[0], block + 208);
  for (int strip = 0; strip < 8; ++strip) store<2>(from.terms[strip], block + 192 + 2 * strip);
  for (int half = 0; half < 2; ++half) pack_nibbles<64>(from.codes + 128 * half, block + 64 * half);
  pack_pairs(from.codes, 4, block + 128);
}

}  // namespace

extern const Format q6_k_format{
    "Q6_K", LayoutId::int6_super, unpack, nullptr, pack, SpanSearch<LayoutId::int6_super, 8>::search};

}  // namespace ochre
