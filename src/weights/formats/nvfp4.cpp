#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// An E4M3 scale for each of four groups, whose sign is ignored and whose NaN stands for zero; then 8 bytes for each:
// weights 0 to 7 in the low nibbles, and 8 to 15 in the high ones.
void unpack(const uint8_t* block, const Fields& into) {
  const auto scale = [&](int group) { return (block[group] & 0x7F) % 0x7F; };
  for (int strip = 0; strip < 2; ++strip) into.terms[strip] = scale(2 * strip) | scale(2 * strip + 1) << 8;
  for (int group = 0; group < 4; ++group) unpack_nibbles<8>(block + 4 + 8 * group, into.codes + 16 * group);
}

void encode(const float* weights, uint8_t* block) {
  for (int group = 0; group < 4; ++group) {
    uint8_t codes[16];
    block[group] = round_under_small_float<LayoutId::fp4_g16>(weights + 16 * group, codes);
    pack_nibbles<8>(codes, block + 4 + 8 * group);
  }
}

}  // namespace

extern const Format nvfp4_format{"NVFP4", LayoutId::fp4_g16, unpack, encode};

}  // namespace ochre
