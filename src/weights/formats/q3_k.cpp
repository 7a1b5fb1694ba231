#include "weights/block_search.h"
#include "weights/formats/fields.h"

namespace ochre {
namespace {

// 32 bytes of top bits; 64 of low pairs; the groups' scales plus
// 32, as 8 bytes of nibbles and 4 of top pairs; then a half.
void unpack(const uint8_t* __restrict block, const Fields& into) {
  into.scales[0] = load_half(block + 108);
  uint8_t low[16];
  unpack_nibbles<8>(block + 96, low);
  const auto scale = [&](int group) -> uint8_t {
    return (low[group] | (block[104 + group % 4] >> group / 4 * 2 & 3) << 4) - 32;
  };
  for (int strip = 0; strip < 8; ++strip) into.terms[strip] = scale(2 * strip) | scale(2 * strip + 1) << 8;
  unpack_pairs(block + 32, into.codes);
  unpack_top_bits(block, 2, into.codes);
}

void pack(const Fields& from, uint8_t* block) {
  store<2>(from.scales[0], block + 108);
  uint8_t scales[16];
  std::fill_n(block + 104, 4, 0);
  for (int group = 0; group < 16; ++group) {
    scales[group] = (from.terms[group / 2] >> group % 2 * 8) + 32;
    block[104 + group % 4] |= scales[group] >> 4 << group / 4 * 2;
  }
  pack_nibbles<8>(scales, block + 96);
  pack_pairs(from.codes, 0, block + 32);
  pack_top_bits(from.codes, 2, block);
}

}  // namespace

extern const Format q3_k_format{
    "Q3_K", LayoutId::int3_super, unpack, nullptr, pack, SpanSearch<LayoutId::int3_super, 6>::search};

}  // namespace ochre
