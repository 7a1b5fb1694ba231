#include "weights/block_search.h"
#include "weights/formats/fields.h"

namespace ochre {
namespace {

// A half; the strips' scales plus 32, as a stream of top pairs and one of nibbles; then each strip's codes as in Q4_0.
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = load_half(block);
  uint8_t top[8], low[8];
  unpack_stream<2, 8>(block + 2, top);
  unpack_stream<4, 8>(block + 4, low);
  for (int strip = 0; strip < 8; ++strip) {
    into.terms[strip] = static_cast<uint8_t>((top[strip] << 4 | low[strip]) - 32);
    unpack_nibbles<16>(block + 8 + 16 * strip, into.codes + 32 * strip);
  }
}

void pack(const Fields& from, uint8_t* block) {
  store<2>(from.scales[0], block);
  uint8_t top[8], low[8];
  for (int strip = 0; strip < 8; ++strip) {
    low[strip] = from.terms[strip] + 32;
    top[strip] = low[strip] >> 4;
    pack_nibbles<16>(from.codes + 32 * strip, block + 8 + 16 * strip);
  }
  pack_stream<2, 8>(top, block + 2);
  pack_stream<4, 8>(low, block + 4);
}

}  // namespace

extern const Format iq4_xs_format{
    "IQ4_XS", LayoutId::curve4_super, unpack, nullptr, pack, SpanSearch<LayoutId::curve4_super, 6>::search};

}  // namespace ochre
