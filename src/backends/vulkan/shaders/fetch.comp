#version 460
// Brings weights over the bus, from the host's tiles (weights/tiles.h) into bands. The grid is stretches of columns by
// bands. A workgroup reads its stretch as it lies, and then each thread makes one word of every piece of one block.
#define ARGUMENTS FetchArguments
#include "common.glsl"
#include "layout.glsl"

// These follow `SpanShape`, in bytes for each row.
const int narrow_strips = span / 32 < 4 / bits ? span / 32 : 4 / bits;
const int slab_strips = bits + 4 * term_kind < 4 ? narrow_strips : 1;
const int slab_columns = 32 * slab_strips;
const int slab_bytes = term_bytes + slab_columns * bits / 8;
const int span_bytes = scale_bytes + span / slab_columns * slab_bytes;
const int most_bytes = fetched_columns / span * span_bytes;

shared uint stretch[most_bytes * band_rows / 4];

int row;
int fetched_bytes;

int span_at(int column) { return is_plain ? column * bits / 8 : over(column, span) * span_bytes; }
int slab_at(int column) { return span_at(column) + scale_bytes + over(modulo(column, span), slab_columns) * slab_bytes; }

// This row's item of `bytes`. Past the row's end it is zero.
uint item(int offset, int bytes) {
  if (offset >= fetched_bytes) return 0;
  const int own_row = row & (arguments.tile_rows - 1);
  const int at = (row - own_row) * most_bytes + offset * arguments.tile_rows + own_row * bytes;
  return bitfieldExtract(stretch[at >> 2], 8 * (at & 3), 8 * bytes);
}

int low_line(int quad) {
  return top_bits + quad * low_bits * slab_strips / 8 + (high_bits > 0 ? 1 + quad * high_bits / 8 : 0);
}

// Of the group of 32 that starts at `column`.
uint quad_codes(int column, int quad) {
  const int lines = slab_at(column) + term_bytes;
  const int shift = (quad * low_bits * slab_strips & 7) + modulo(column >> 5, slab_strips) * bits;
  const uint low = item(lines + 4 * low_line(quad), 4) >> shift & quad_mask(low_bits);
  if (high_bits == 0) return low;
  const int first = quad - modulo(quad, 8 / max(high_bits, 1));
  const uint high = item(lines + 4 * (low_line(first) - 1), 4) >> (quad - first) * high_bits & quad_mask(high_bits);
  const uint top = top_bits > 0 ? item(lines, 4) >> quad & quad_mask(1) : 0;
  return low | high << low_bits | top << low_bits + high_bits;
}

uint piece_word(int column, int piece, int word) {
  if (has_records) return item(slab_at(column + 32 * word) + term_bytes + 4 * piece, 4);
  if (is_plain) {
    const int offset = span_at(column) + 16 * piece + 4 * word;
    return bits == 32 ? item(offset, 4) : item(offset, 2) | item(offset + 2, 2) << 16;
  }
  // A field of codes has as many pieces as bits, so `first_bit` is also its first piece.
  const int first_bit = piece < low_bits ? 0 : piece < low_bits + high_bits ? low_bits : low_bits + high_bits;
  const int width = piece < low_bits ? low_bits : piece < low_bits + high_bits ? high_bits : top_bits;
  uint packed = 0;
  for (int i = 0; i < 8; ++i) {
    if (half_piece(width, i / 2, i & 1) != piece - first_bit) continue;
    const uint codes = quad_codes(column + 32 * (i / 2), 4 * (i & 1) + word) ^ (is_signed ? zero * 0x01010101u : 0);
    packed |= (codes >> first_bit & quad_mask(width)) << half_shift(width, i / 2, i & 1);
  }
  return packed;
}

// Half `index` of the block's entry in the plane of scales.
uint scale_half(int column, int index) {
  if (has_real_scale || has_log_scale) return item(span_at(column), 4) >> 16 * index;
  if (has_min) return item(span_at(column + (index >> 1) * span) + 2 * (index & 1), 2);
  if (!has_power_scale) return item(span_at(column + index * span), 2);
  return item(span_at(column + 2 * index * span), 1) | item(span_at(column + (2 * index + 1) * span), 1) << 8;
}

// Word `index` of its entry in the plane of terms.
uint term_word(int column, int index) {
  uint bytes = 0;
  for (int group = 0; group < 4; ++group) bytes |= item(slab_at(column + 32 * group) + index, 1) << 8 * group;
  return bytes;
}

void main() {
  const int tile_rows = arguments.tile_rows;
  const int row_bytes = is_plain ? span_at(arguments.columns)
                                 : divide_up(arguments.columns, span) * scale_bytes +
                                       divide_up(arguments.columns, slab_columns) * slab_bytes;
  const int skipped = group_x() * most_bytes;
  fetched_bytes = min(most_bytes, row_bytes - skipped);
  for (int first_row = 0; first_row < band_rows; first_row += tile_rows) {
    WordPairsIn from =
        WordPairsIn(advanced(arguments.tiles, group_y() * band_rows + first_row, row_bytes) + skipped * tile_rows);
    for (int i = thread_index(); i < fetched_bytes * tile_rows / 8; i += threads) {
      const uvec2 pair = from.at[i];
      stretch[first_row * most_bytes / 4 + 2 * i] = pair.x;
      stretch[first_row * most_bytes / 4 + 2 * i + 1] = pair.y;
    }
  }
  barrier();

  row = thread_index() >> 2 & 31;
  const int word = thread_index() & 3;
  const int column = (thread_index() >> 7) * block_weights;
  const int block = over(group_x() * fetched_columns + column, block_weights);
  const int blocks = divide_up(arguments.columns, block_weights);
  if (block >= blocks) return;
  const Address band = advanced(arguments.bands, group_y(), band_bytes(blocks));
  for (int piece = 0; piece < bits; ++piece)
    Words(band).at[((block * bits + piece) * band_rows + row) * 4 + word] = piece_word(column, piece, word);
  const int entry = over(block, scale_blocks) * band_rows + row;
  for (int i = word; i < block_scale_bytes / 2 && modulo(block, scale_blocks) == 0; i += 4)
    Shorts(band + scales_at(blocks)).at[entry * (block_scale_bytes / 2) + i] = uint16_t(scale_half(column, i));
  if (word < term_bytes)
    Words(band + terms_at(blocks)).at[(block * band_rows + row) * term_bytes + word] = term_word(column, word);
}
