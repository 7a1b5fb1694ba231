#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// A byte of exponent, then 32 of E4M3.
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = has_e4m3_nan<32>(block + 1) ? 0xFF : block[0];
  std::memcpy(into.codes, block + 1, 32);
}

void encode(const float* weights, uint8_t* block) {
  block[0] = round_under_power<Element::e4m3>(weights, block + 1);
}

void pack(const Fields& from, uint8_t* block) {
  block[0] = from.scales[0];
  std::memcpy(block + 1, from.codes, 32);
}

}  // namespace

extern const Format mxfp8_format{"MXFP8", LayoutId::e4m3_power, unpack, encode, pack};

}  // namespace ochre
