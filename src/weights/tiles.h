#pragma once

// How a matrix lies in the host's memory. The CPU multiplies by it as it lies, and a GPU can read it. Freestanding.
//
// It is a run of tiles. A tile has as many rows as two vectors have 32-bit lanes, and each row keeps its
// lane throughout, so a product reads one stream from start to end and never sums across a vector.
//
// A tile of plain floats holds its columns in turn, and any other its spans. A span is its scale, its minimum's scale
// and its slabs; a slab is the bytes of its terms and then its lines of codes. Each of those holds one item for every
// row. A line's item is a word of a record, or four bytes with bits from the codes of quads: four adjacent columns.
// Everything lies in the order of its use: a Zen 4's own prefetcher then reaches the memory's limit, and prefetch
// instructions only slow it.
#include <stdint.h>

#include "base/numbers.h"
#include "weights/layout.h"

namespace ochre {

constexpr int strip_quads = strip_columns / 4;

// Where some bits of a quad's codes lie: in which line of its slab, and from which bit of each byte.
struct BitField {
  int line;
  int shift;
  int bits;

  constexpr int mask() const { return (1 << bits) - 1; }
};

// The geometry of a layout that is not plain. Sizes and offsets are bytes for each row of the tile.
// Kernels need these offsets as constants, which clang computes only if the functions are inlined.
struct SpanShape : Layout {
  // A slab is one strip. Where narrow codes share each nibble, it is as many strips as fill four lines, or one span.
  constexpr bool shares_nibbles() const { return bits < 4 && !two_level(); }
  [[gnu::always_inline]] constexpr int slab_strips() const {
    const int span_strips = span / strip_columns;
    return !shares_nibbles() ? 1 : span_strips < 4 / bits ? span_strips : 4 / bits;
  }
  constexpr int slab_columns() const { return slab_strips() * strip_columns; }
  constexpr int slabs() const { return span / slab_columns(); }
  [[gnu::always_inline]] constexpr int slab_lines() const { return slab_strips() * bits; }

  // From the start of a slab.
  constexpr int lines_at() const { return term_bytes(); }
  [[gnu::always_inline]] constexpr int slab_bytes() const { return lines_at() + 4 * slab_lines(); }

  // From the start of a span.
  constexpr int min_scale_at() const { return 2; }
  [[gnu::always_inline]] constexpr int slab_at(int slab) const { return scale_bytes() + slab * slab_bytes(); }
  constexpr int bytes() const { return slab_at(slabs()); }

  // Of whole slabs.
  constexpr int64_t row_bytes(int64_t columns) const {
    if (is_plain()) return columns * bits / 8;
    return divide_up(columns, span) * scale_bytes() + divide_up(columns, slab_columns()) * slab_bytes();
  }

  // The high bits of codes have a further line, ahead of the quads that it serves. Top bits have the first line.
  [[gnu::always_inline]] constexpr int high_lines_before(int quad) const {
    return high_bits() > 0 ? 1 + quad * high_bits() / 8 : 0;
  }
  [[gnu::always_inline]] constexpr BitField low_field(int strip, int quad) const {
    const int width = low_bits() * slab_strips();
    return {top_bits() + quad * width / 8 + high_lines_before(quad), quad * width % 8 + strip * bits, low_bits()};
  }
  [[gnu::always_inline]] constexpr BitField high_field(int quad) const {
    const int first = quad - quad % (8 / high_bits());
    return {low_field(0, first).line - 1, (quad - first) * high_bits(), high_bits()};
  }
  constexpr BitField top_field(int quad) const { return {0, quad, top_bits()}; }
};

constexpr SpanShape span_shape(LayoutId id) {
  return {layout_of(id)};
}

// A view of a resident matrix. Rows that fill up the last tile are zero.
struct TiledMatrix {
  LayoutId layout;
  int rows;
  int columns;
  int tile_rows;
  uint64_t tile_bytes;
  uint8_t* data = nullptr;

  int tiles() const { return divide_up(rows, tile_rows); }
  uint64_t bytes() const { return tiles() * tile_bytes; }
  uint8_t* tile(int index) const { return data + index * tile_bytes; }
};

}  // namespace ochre
