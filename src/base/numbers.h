#pragma once

// Freestanding: GPU kernels include this too.
#include <stdint.h>

namespace ochre {

using Token = int32_t;

template <class T, class U>
constexpr T divide_up(T value, U unit) {
  return (value + unit - 1) / unit;
}

template <class T, class U>
constexpr T round_up(T value, U unit) {
  return divide_up(value, unit) * unit;
}

constexpr float from_half(uint16_t bits) {
  return static_cast<float>(__builtin_bit_cast(_Float16, bits));
}

constexpr uint16_t to_half(float value) {
  return __builtin_bit_cast(uint16_t, static_cast<_Float16>(value));
}

constexpr float from_bfloat(uint16_t bits) {
  return __builtin_bit_cast(float, uint32_t{bits} << 16);
}

constexpr uint16_t to_bfloat(float value) {
  const uint32_t bits = __builtin_bit_cast(uint32_t, value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return (bits >> 16) | 0x40;  // rounding must not turn NaN into infinity
  return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

constexpr float largest_half = 65504.0F;

}  // namespace ochre
