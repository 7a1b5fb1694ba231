#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace ochre {

// A hash table of fixed capacity in one allocation: for 150,000 tokens it fills several times faster than
// std::unordered_map. A default `Slot` is vacant and converts to false.
template <class Slot>
class FlatTable {
 public:
  explicit FlatTable(size_t capacity) : slots_(std::bit_ceil(2 * capacity + 2)) {}

  // The slot that `matches`, or else the vacant one where it belongs.
  Slot& place(uint64_t hash, const auto& matches) { return slots_[index(hash, matches)]; }
  const Slot& find(uint64_t hash, const auto& matches) const { return slots_[index(hash, matches)]; }

 private:
  size_t index(uint64_t hash, const auto& matches) const {
    size_t at = hash * 0x9E3779B97F4A7C15 >> (64 - std::countr_zero(slots_.size()));
    while (slots_[at] && !matches(slots_[at])) at = (at + 1) & (slots_.size() - 1);
    return at;
  }

  std::vector<Slot> slots_;
};

}  // namespace ochre
