#pragma once

// How keys and values are rounded as they enter the cache. Freestanding: GPU kernels include this too.
#include <stdint.h>

#include "base/numbers.h"

namespace ochre {

// The quantised types give each `cache_group` values of a head one half as their scale. What is read back is
// scale * code, rounded to a half.
enum class CacheType : int32_t { f16, q8_0, q4_0 };
constexpr int cache_group = 32;

constexpr const char* cache_type_name(CacheType type) {
  return type == CacheType::f16 ? "f16" : type == CacheType::q8_0 ? "q8_0" : "q4_0";
}

constexpr int code_bits(CacheType type) {
  return type == CacheType::f16 ? 16 : type == CacheType::q8_0 ? 8 : 4;
}

constexpr int cached_bytes(CacheType type, int values) {
  return values * code_bits(type) / 8 + (type == CacheType::f16 ? 0 : values / cache_group * 2);
}

// The value of greatest magnitude in a group has the greatest rank, and a NaN's is greater still.
constexpr uint32_t magnitude_rank(float value) {
  const auto bits = __builtin_bit_cast(uint32_t, value);
  return bits << 1 | bits >> 31;
}

// From the group's greatest rank. No code times it overflows a half.
constexpr _Float16 group_scale(CacheType type, uint32_t rank) {
  constexpr float limit = 65000;
  const auto extreme = __builtin_bit_cast(float, rank >> 1 | rank << 31);
  const float held = extreme > limit ? limit : extreme < -limit ? -limit : extreme;
  return static_cast<_Float16>(held * (type == CacheType::q8_0 ? 1.0F / 127 : -1.0F / 8));
}

// From -127 to 127, or from -8 to 7.
constexpr int group_code(CacheType type, float value, float scale) {
  const bool is_byte = type == CacheType::q8_0;
  const float steps = scale == 0 ? 0 : __builtin_rintf(value / scale);
  return static_cast<int>(__builtin_fminf(__builtin_fmaxf(steps, is_byte ? -127 : -8), is_byte ? 127 : 7));
}

}  // namespace ochre
