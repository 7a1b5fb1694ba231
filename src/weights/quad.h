#pragma once

// Four floats at a time, which every processor has. The encoders therefore write the same bytes everywhere.
#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

namespace ochre {

using Quad = float __attribute__((vector_size(16)));
using IntegerQuad = int __attribute__((vector_size(16)));
using ByteQuad = unsigned char __attribute__((vector_size(4)));

constexpr Quad lane_numbers = {0, 1, 2, 3};

inline Quad every_lane(float value) {
  return Quad{value, value, value, value};
}

inline Quad load_quad(const float* values) {
  return Quad{values[0], values[1], values[2], values[3]};
}

inline float lane_sum(Quad values) {
  return (values[0] + values[1]) + (values[2] + values[3]);
}

inline Quad get_magnitudes(Quad values) {
  return std::bit_cast<Quad>(std::bit_cast<IntegerQuad>(values) & INT32_MAX);
}

inline Quad clamped(Quad values, float least, float most) {
  values = values > least ? values : every_lane(least);
  return values < most ? values : every_lane(most);
}

inline Quad rounded(Quad values) {
  return values + 0x1.8p23F - 0x1.8p23F;
}

// Zero where the divisor vanishes.
inline Quad ratio(Quad dividend, Quad divisor) {
  return divisor > 1e-20F || divisor < -1e-20F ? dividend / divisor : Quad{};
}

// The least and the greatest.
template <int count>
std::pair<float, float> range_of(const float* values) {
  Quad least = load_quad(values), most = least;
  for (int i = 4; i < count; i += 4) {
    const Quad four = load_quad(values + i);
    least = least < four ? least : four;
    most = most > four ? most : four;
  }
  return {std::min({least[0], least[1], least[2], least[3]}), std::max({most[0], most[1], most[2], most[3]})};
}

}  // namespace ochre
