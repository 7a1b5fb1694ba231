#pragma once

// The scale entry of `Scale::logarithmic` with `Terms::gains`. Freestanding.
//
// Bits 0 to 15 hold a 2-bit gain index for each of the span's eight groups, and bits 16 to 23 the scale index.
#include <stdint.h>

namespace ochre {

constexpr int gain_index_bits = 2;
constexpr int scale_index_shift = 16;
constexpr int log_scale_count = 256;

constexpr float group_gains[] = {0.62F, 0.86F, 1.12F, 1.48F};

// Selects and does not index, so that a GPU keeps the gains in its instructions.
constexpr float get_group_gain(uint32_t entry, unsigned group_index) {
  constexpr float first = group_gains[0], second = group_gains[1], third = group_gains[2], fourth = group_gains[3];
  const uint32_t bits = entry >> gain_index_bits * group_index;
  const bool is_odd = (bits & 1) != 0;
  return (bits & 2) != 0 ? (is_odd ? fourth : third) : is_odd ? second : first;
}

// 2^((index - 128) / 24) for each scale index, rounded to the nearest float.
struct LogScales {
  float values[log_scale_count] = {};

  constexpr LogScales() {
    constexpr double ratio = 1.0293022366434920288;  // 2^(1/24)
    double value = 1;
    for (int index = 0; index < log_scale_count / 2; ++index) value /= ratio;
    for (int index = 0; index < log_scale_count; ++index, value *= ratio) values[index] = static_cast<float>(value);
  }
};

inline constexpr LogScales host_log_scales;

}  // namespace ochre
