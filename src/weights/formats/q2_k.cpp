#include "weights/block_search.h"
#include "weights/formats/fields.h"

namespace ochre {
namespace {

// A byte of scale and minimum for each group, 64 bytes of codes, then two halves.
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = load_word(block + 80);
  for (int strip = 0; strip < 8; ++strip) into.terms[strip] = load_half(block + 2 * strip);
  unpack_pairs(block + 16, into.codes);
}

void pack(const Fields& from, uint8_t* block) {
  store<4>(from.scales[0], block + 80);
  for (int strip = 0; strip < 8; ++strip) store<2>(from.terms[strip], block + 2 * strip);
  pack_pairs(from.codes, 0, block + 16);
}

}  // namespace

extern const Format q2_k_format{
    "Q2_K", LayoutId::int2_super, unpack, nullptr, pack, SpanSearch<LayoutId::int2_super, 4>::search};

}  // namespace ochre
