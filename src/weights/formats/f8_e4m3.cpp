#include <bit>
#include <limits>

#include "weights/formats/fields.h"

namespace ochre {
namespace {

// One E4M3 byte for each weight and no block scale: the row's factor is the scale. `strip` has 32 weights.
void unpack(const uint8_t* strip, const Fields& output) {
  if (has_e4m3_nan<strip_columns>(strip))
    output.scales[0] = std::bit_cast<uint32_t>(std::numeric_limits<float>::quiet_NaN());
  std::memcpy(output.codes, strip, strip_columns);
}

}  // namespace

// No encoder: the type is valid only with a `.scale` tensor, which an encoder of blocks cannot write.
extern const Format f8_e4m3_format{"F8_E4M3", LayoutId::e4m3_row, unpack};

}  // namespace ochre
