#pragma once

// Where a matrix's bits lie on the GPU. The host packs by these rules, and every kernel reads by them.
//
// A matrix is a list of bands of 32 rows, and a row is a list of blocks of 128 weights; both are padded with zeros.
// A band holds three planes, each with the row innermost, so that 32 lanes read neighbouring addresses:
//   codes   [block][piece][row]   16 bytes; a block has one piece for each bit of a weight
//   terms   [block][row]          a word for each byte of a strip's terms, holding that byte of the block's four strips
//   scales  [block or span][row]  the entries of one block, or of a span that is longer
//
// Plain floats lie in their pieces in order. Piece i of a block of records has word i of each. Other codes are split
// into low, high and top bits (see `Layout`), low pieces first. Four neighbouring weights (a quad) take the same bits
// of the four bytes of one word, so that a mask gives the operand of a byte dot product. Word w of a piece has quads w
// and w + 4 of a group, which is the share of one lane of a matrix tile. They take the low and the high nibbles, and
// narrower fields of neighbouring groups lie side by side in each.
#include <stdint.h>

#include "base/numbers.h"
#include "weights/layout.h"

namespace ochre::gpu {

constexpr int band_rows = 32;
constexpr int block_weights = 128;
constexpr int group_weights = strip_columns;
constexpr int block_groups = block_weights / group_weights;
constexpr int piece_bytes = 16;

// Where one half of a group lies, among a block's codes of `width` bits: in which piece, and from which bit of a byte.
constexpr int half_piece(int width, int group, int half) {
  return width == 8 ? 2 * group + half : group * width / 4;
}
constexpr int half_shift(int width, int group, int half) {
  return width == 8 ? 0 : 4 * half + group * width % 4;
}
constexpr uint32_t quad_mask(int width) {
  return ((1U << width) - 1) * 0x01010101;
}

struct Packing : Layout {
  // Such codes are stored with their top bit flipped. Moved to the top of a byte, they are then the signed weight.
  constexpr bool is_signed() const { return (bits >= 6 || two_level()) && zero == 1 << (bits - 1); }
  // Such codes are multiplied where they lie in their nibble.
  constexpr bool is_narrow() const { return bits <= 2 && !has_table(); }

  constexpr int scale_blocks() const { return span > block_weights ? span / block_weights : 1; }
  constexpr int block_scale_bytes() const { return scale_bytes() * scale_blocks() * block_weights / span; }
  constexpr int block_term_bytes() const { return block_groups * term_bytes(); }

  // Offsets within a band.
  constexpr uint32_t terms_at(uint32_t blocks) const { return blocks * (bits * piece_bytes * band_rows); }
  constexpr uint32_t scales_at(uint32_t blocks) const {
    return terms_at(blocks) + blocks * (block_term_bytes() * band_rows);
  }
  constexpr uint32_t band_bytes(uint32_t blocks) const {
    return scales_at(blocks) + divide_up(blocks, scale_blocks()) * (block_scale_bytes() * band_rows);
  }
};

constexpr Packing packing_of(LayoutId id) {
  return {layout_of(id)};
}

}  // namespace ochre::gpu
