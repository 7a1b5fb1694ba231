#pragma once

// Pieces of the plain encoders, which round each weight once and search for nothing.
#include <bit>

#include "weights/formats/fields.h"
#include "weights/quad.h"

namespace ochre {

template <int count = 32>
float largest_size(const float* weights) {
  const auto [least, most] = range_of<count>(weights);
  return std::max(std::abs(least), std::abs(most));
}

// The first of 32 weights that has the greatest size.
inline float extreme(const float* weights) {
  const auto [least, most] = range_of<32>(weights);
  if (most != -least) return most > -least ? most : least;
  return *std::find_if(weights, weights + 31, [&](float weight) { return std::abs(weight) == most; });
}

inline float inverse_of(float scale) {
  return std::isnormal(scale) ? 1 / scale : 0;
}

// Rounds 32 weights to codes below `2 * zero`, with the extreme weight at code 0. Returns the scale.
inline float round_to_line(const float* __restrict weights, int zero, uint8_t* __restrict codes) {
  const float scale = extreme(weights) / -zero;
  const float inverse = inverse_of(scale);
  for (int i = 0; i < 32; ++i)
    codes[i] = static_cast<int>(std::min(2 * zero - 1.0F, weights[i] * inverse + (zero + 0.5F)));
  return scale;
}

// Rounds 32 weights to codes from 0 at the least to `top` at the greatest. Returns the entry of the scale and minimum.
inline uint32_t round_to_range(const float* __restrict weights, int top, uint8_t* __restrict codes) {
  const auto [least, most] = range_of<32>(weights);
  const float scale = (most - least) / top;
  const float inverse = inverse_of(scale);
  for (int i = 0; i < 32; ++i) codes[i] = static_cast<int>(std::min<float>(top, (weights[i] - least) * inverse + 0.5F));
  return to_half(scale) | uint32_t{to_half(-least)} << 16;
}

// Returns 0, 1 or 2 for the nearest of -`level`, 0 and `level`.
inline uint8_t round_to_digit(float weight, float level) {
  return 1 + (2 * weight >= level) - (-2 * weight >= level);
}

// Rounds to -1, 0 or 1 times the greatest size, which it returns. That is exact for a ternary model, and poor for
// others.
template <int count>
float round_to_ternary(const float* __restrict weights, uint8_t* __restrict codes) {
  const float scale = largest_size<count>(weights);
  for (int i = 0; i < count; ++i) codes[i] = round_to_digit(weights[i], scale);
  return scale;
}

constexpr float largest_small_float(Element element) {
  return element == Element::e4m3 ? 448 : element == Element::e5m2 ? 57344 : 28;
}

// The nearest finite code, with ties to even.
template <Element element>
uint8_t to_small_float(float value) {
  constexpr int dropped = element == Element::e4m3 ? 20 : 21;
  constexpr int bias = element == Element::e4m3 ? 7 : element == Element::e5m2 ? 15 : 3;
  constexpr float least_normal = 2.0F / (1 << bias);
  const float size = std::min(largest_small_float(element), std::abs(value));
  // The code, with a fraction of `dropped` bits.
  const uint32_t exact = size < least_normal ? static_cast<int32_t>(size * (0x1p23F / least_normal))
                                             : std::bit_cast<uint32_t>(size) - ((127 - bias) << 23);
  const uint32_t code = (exact + (1 << (dropped - 1)) - 1 + (exact >> dropped & 1)) >> dropped;
  return code | (value < 0) << (element == Element::e3m2 ? 5 : 7);
}

template <Element element>
void round_to_small_floats(const float* __restrict weights, int count, float scale, uint8_t* __restrict codes) {
  const float inverse = inverse_of(scale);
  for (int i = 0; i < count; ++i) codes[i] = to_small_float<element>(weights[i] * inverse);
}

// Writes the least half scale that clips nothing, and then the codes.
template <Element element, int count = 32>
void round_under_half(const float* weights, uint8_t* block) {
  const float wanted = std::min(largest_size<count>(weights) / largest_small_float(element), largest_half);
  const uint16_t nearest = to_half(wanted);
  const float scale = from_half(nearest + (from_half(nearest) < wanted));
  store_half(scale, block);
  round_to_small_floats<element>(weights, count, scale, block + 2);
}

// Rounds 32 weights under the least power of two that clips nothing, and returns its byte.
template <Element element>
uint8_t round_under_power(const float* weights, uint8_t* codes) {
  const float wanted = largest_size(weights) / largest_small_float(element);
  const uint8_t power = (std::bit_cast<uint32_t>(wanted) + 0x7FFFFF) >> 23;
  round_to_small_floats<element>(weights, 32, power_scale(power), codes);
  return power;
}

// The code of a layout whose value is nearest.
template <LayoutId id>
uint8_t nearest_code(float value) {
  constexpr Layout layout = layout_of(id);
  if constexpr (layout.has_table()) {
    constexpr int sign = table_size(layout.table) / 2;
    static_assert(layout.value(sign + 1) == -layout.value(1));
    int code = 0;
#pragma GCC unroll 64
    for (int i = 1; i < sign; ++i) code += std::abs(value) > 0.5F * (layout.value(i - 1) + layout.value(i));
    return code | (value < 0 && (code != 0 || layout.value(0) != 0) ? sign : 0);
  } else {
    return std::min((1 << layout.bits) - 1.0F, std::max(0.0F, value + (layout.zero + 0.5F)));
  }
}

// Rounds weights under half of an unsigned E4M3 scale, and returns its byte. Such scales are coarse, so it takes the
// better of the two around the one that clips nothing.
template <LayoutId id, int count = layout_of(id).group>
uint8_t round_under_small_float(const float* weights, uint8_t* codes) {
  constexpr Layout layout = layout_of(id);
  constexpr int largest = layout.value((1 << (layout.bits - layout.has_table())) - 1);
  const auto round = [&](uint8_t byte) {
    const float scale = from_small_float(Element::e4m3, byte) / 2;
    const float inverse = inverse_of(scale);
    float error = 0;
    for (int i = 0; i < count; ++i) {
      codes[i] = nearest_code<id>(weights[i] * inverse);
      const float miss = scale * layout.value(codes[i]) - weights[i];
      error += miss * miss;
    }
    return error;
  };
  const float wanted = 2 * largest_size<count>(weights) / largest;
  const uint8_t nearest = to_small_float<Element::e4m3>(wanted);
  const uint8_t other = std::clamp(nearest + (from_small_float(Element::e4m3, nearest) < wanted ? 1 : -1), 0, 0x7E);
  const float other_error = round(other);
  if (round(nearest) <= other_error) return nearest;
  round(other);
  return other;
}

// The same for each group of a strip.
template <LayoutId id>
void round_under_small_floats(const float* weights, uint8_t* codes, uint8_t* scales) {
  for (int at = 0; at < 32; at += layout_of(id).group)
    *scales++ = round_under_small_float<id>(weights + at, codes + at);
}

}  // namespace ochre
