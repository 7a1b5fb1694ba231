#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// A half scale, then 32 floats of a byte.
template <Element element>
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = element == Element::e4m3 && has_e4m3_nan<32>(block + 2) ? half_nan : load_half(block);
  std::memcpy(into.codes, block + 2, 32);
}

void pack(const Fields& from, uint8_t* block) {
  store<2>(from.scales[0], block);
  std::memcpy(block + 2, from.codes, 32);
}

}  // namespace

extern const Format f8e4m3_format{"F8E4M3", LayoutId::e4m3_g32, unpack<Element::e4m3>, round_under_half<Element::e4m3>,
                                  pack};
extern const Format f8e5m2_format{"F8E5M2", LayoutId::e5m2_g32, unpack<Element::e5m2>, round_under_half<Element::e5m2>,
                                  pack};

}  // namespace ochre
