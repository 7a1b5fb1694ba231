#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ochre {

enum class Pairing : uint8_t {
  adjacent,  // pair j is elements 2j and 2j + 1
  halves,    // pair j is elements j and j + pairs
};

// Rotary positions. At position p, pair (a, b) becomes (a cos - b sin, a sin + b cos), where cos and sin are those of
// p * frequency, times `magnitude`. Elements past the last pair are left alone.
struct Rotation {
  Pairing pairing;
  std::vector<double> frequencies;  // radians per position, one for each pair
  double magnitude = 1;

  int pairs() const { return static_cast<int>(frequencies.size()); }
  // Writes cos, sin for each pair in turn: 2 * pairs() floats.
  void factors(int position, std::span<float> into) const;
  void apply(std::span<const float> factors, std::span<float> head) const;
};

}  // namespace ochre
