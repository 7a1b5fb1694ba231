#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "weights/layout.h"

namespace ochre {

// Where the fields of some weights start, in the terms of `Layout`.
struct Fields {
  uint8_t* codes;    // a byte for each weight, or each strip's record
  uint32_t* scales;  // an entry for each span
  uint32_t* terms;   // an entry for each strip
};

// What a strip takes in `Fields::codes`.
constexpr int strip_code_bytes(const Layout& layout) {
  return layout.has_records() ? 4 * layout.bits : strip_columns;
}

// A run of weights with every field in an array of its own. Formats fill it, and each back end packs it in its own bit
// order. Fields that the layout lacks are zero.
struct Unpacked {
  std::vector<uint8_t> codes;
  std::vector<uint32_t> scales;
  std::vector<uint32_t> terms;

  // Holds whole strips. What is added is zero.
  void resize(const Layout& layout, size_t weights);
  // The definition of every layout that is not plain.
  void decode(LayoutId layout, std::span<float> weights) const;
};

// A strip of a lattice layout, as a file gives it.
struct LatticeFields {
  int indices[8];
  int scales[2];   // of each group, before they are doubled and raised by one
  uint32_t signs;  // bit i for weight i, or for octet i, or one bit for the strip; the last of an even octet is ignored

  void write(const Layout& layout, int strip, const Fields& into) const;
};

}  // namespace ochre
