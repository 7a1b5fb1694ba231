#pragma once

// What the 2:4 formats share: 16 kept values, and a word with a nibble of two places for each four weights.
#include "weights/formats/rounding.h"

namespace ochre {

// Copies both into a record, with each pair in ascending order. Of two values in one place, the later counts.
template <class Value>
void unpack_sparse(const uint8_t* kept, uint8_t* record) {
  Value values[16];
  std::memcpy(values, kept, sizeof values);
  const uint32_t given = load_word(kept + sizeof values);
  uint32_t places = 0;
  for (int four = 0; four < 8; ++four) {
    uint32_t first = given >> 4 * four & 3;
    uint32_t second = given >> (4 * four + 2) & 3;
    if (first == second) {
      first ^= 1;
      values[2 * four] = 0;
    }
    if (first > second) {
      std::swap(first, second);
      std::swap(values[2 * four], values[2 * four + 1]);
    }
    places |= (first | second << 2) << 4 * four;
  }
  std::memcpy(record, values, sizeof values);
  std::memcpy(record + sizeof values, &places, sizeof places);
}

// Keeps the two largest of every four weights.
inline void prune(const float* weights, float* kept, uint8_t* places) {
  // Sizes order as their bits do, and so two are kept even among NaNs.
  const auto size = [&](int index) { return std::bit_cast<uint32_t>(std::abs(weights[index])); };
  uint8_t found[16];
  for (int i = 0, count = 0; i < 32; ++i) {
    int larger = 0;
    for (int other = i / 4 * 4; other < i / 4 * 4 + 4; ++other) {
      larger += size(other) + (other < i) > size(i);
    }
    if (larger >= 2) continue;
    kept[count] = weights[i];
    found[count++] = i % 4;
  }
  pack_stream<2, 16>(found, places);
}

}  // namespace ochre
