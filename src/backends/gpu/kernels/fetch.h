#pragma once

// Brings the picked experts of a stack over the bus, from the host's tiles (`weights/tiles.h`) into bands. A workgroup
// reads `fetched_columns` of one band as they lie, and rearranges them from shared memory.
#include "backends/device/packing.h"
#include "backends/gpu/arch/arch.h"
#include "backends/gpu/kernels/arguments.h"
#include "weights/tiles.h"

namespace ochre::gpu {

// For each row, of whole slabs.
constexpr int tiled_bytes(LayoutId id, int columns) {
  return static_cast<int>(span_shape(id).row_bytes(columns));
}

// One row's items in the fetched columns. Past the row's end they are zero.
struct FetchedRow {
  const char* tile;
  int tile_rows;
  int row;
  int bytes;

  template <class T>
  DEVICE T get(int offset) const {
    return offset < bytes ? reinterpret_cast<const T*>(tile + offset * tile_rows)[row] : T{0};
  }
};

// A thread's share of a block: one word of each piece of one row, and perhaps the row's scales or terms.
template <LayoutId id>
class Repacking {
  static constexpr Packing packing = packing_of(id);
  static constexpr int low = packing.low_bits();
  static constexpr int high = packing.high_bits();
  static constexpr int top = packing.top_bits();

 public:
  DEVICE Repacking(const FetchedRow& from, int first_column) : from_(from), first_column_(first_column) {}

  DEVICE void floats(int word, uint32_t* into) const {
#pragma unroll 4
    for (int piece = 0; piece < packing.bits; ++piece) {
      const int offset = tiled_bytes(id, first_column_) + piece * piece_bytes + 4 * word;
      into[4 * band_rows * piece] = packing.bits == 32
                                        ? from_.get<uint32_t>(offset)
                                        : from_.get<uint16_t>(offset) | uint32_t{from_.get<uint16_t>(offset + 2)} << 16;
    }
  }

  DEVICE void record(int group, uint32_t* into) const {
    const int lines = slab_at(group * group_weights) + span_shape(id).lines_at();
#pragma unroll
    for (int piece = 0; piece < packing.bits; ++piece)
      into[4 * band_rows * piece] = from_.get<uint32_t>(lines + 4 * piece);
  }

  DEVICE void codes(int word, uint32_t* into) const {
    constexpr uint32_t flip = packing_of(id).is_signed() ? packing.zero * 0x01010101U : 0;
    uint32_t words[packing.bits] = {};
#pragma unroll
    for (int i = 0; i < 2 * block_groups; ++i) {
      const int group = i / 2;
      const int half = i % 2;
      const uint32_t four = quad(group, 4 * half + word) ^ flip;
      words[half_piece(low, group, half)] |= (four & quad_mask(low)) << half_shift(low, group, half);
      if constexpr (high > 0)
        words[low + half_piece(high, group, half)] |= (four >> low & quad_mask(high)) << half_shift(high, group, half);
      if constexpr (top > 0)
        words[low + high] |= (four >> (low + high) & quad_mask(top)) << half_shift(top, group, half);
    }
#pragma unroll
    for (int piece = 0; piece < packing.bits; ++piece) into[4 * band_rows * piece] = words[piece];
  }

  DEVICE void scales(char* into) const {
#pragma unroll
    for (int i = 0; i < divide_up(block_weights, packing.span); ++i) {
      const int at = span_at(i * packing.span);
      char* entry = into + i * packing_of(id).scale_bytes();
      if constexpr (packing.scale == Scale::power) {
        *entry = from_.get<char>(at);
      } else if constexpr (packing.has_word_scale()) {
        *reinterpret_cast<uint32_t*>(entry) = from_.get<uint32_t>(at);
      } else {
#pragma unroll
        for (int byte = 0; byte < packing_of(id).scale_bytes(); byte += 2)
          *reinterpret_cast<uint16_t*>(entry + byte) = from_.get<uint16_t>(at + byte);
      }
    }
  }

  DEVICE void terms(int group, char* into) const {
#pragma unroll
    for (int byte = 0; byte < packing_of(id).term_bytes(); ++byte)
      into[byte * block_groups + group] = from_.get<char>(slab_at(group * group_weights) + byte);
  }

 private:
  // `column` counts from the start of the block.
  DEVICE int span_at(int column) const { return (first_column_ + column) / packing.span * span_shape(id).bytes(); }
  DEVICE int slab_at(int column) const {
    return span_at(column) +
           span_shape(id).slab_at((first_column_ + column) % packing.span / span_shape(id).slab_columns());
  }

  DEVICE uint32_t quad(int group, int index) const {
    const int lines = slab_at(group * group_weights) + span_shape(id).lines_at();
    const auto read = [&](BitField field) {
      return from_.get<uint32_t>(lines + 4 * field.line) >> field.shift & quad_mask(field.bits);
    };
    uint32_t four = read(span_shape(id).low_field(group % span_shape(id).slab_strips(), index));
    if constexpr (high > 0) four |= read(span_shape(id).high_field(index)) << low;
    if constexpr (top > 0) four |= read(span_shape(id).top_field(index)) << (low + high);
    return four;
  }

  FetchedRow from_;
  int first_column_;
};

template <LayoutId id>
DEVICE void fetch_experts(const FetchArguments& arguments) {
  static_assert(common_threads == fetched_columns / block_weights * band_rows * 4);
  constexpr int most_bytes = tiled_bytes(id, fetched_columns);
  auto& memory = shared<uint64_t[most_bytes * band_rows / 8]>();
  const unsigned stretches = divide_up(arguments.columns, fetched_columns);
  const int band = group_index() / stretches;
  const int first_column = group_index() % stretches * fetched_columns;
  if (arguments.counts[band / arguments.matrix_bands] == 0) return;

  const int tile_rows = arguments.tile_rows;
  const int row_bytes = tiled_bytes(id, arguments.columns);
  const int skipped = tiled_bytes(id, first_column);
  const int bytes = least(most_bytes, row_bytes - skipped);
#pragma unroll 1
  for (int first_row = 0; first_row < band_rows; first_row += tile_rows) {
    const char* tile = arguments.tiles + (int64_t{band} * band_rows + first_row) * row_bytes + skipped * tile_rows;
#pragma unroll 4
    for (int i = thread_index(); i < bytes * tile_rows / 8; i += common_threads) {
      memory[first_row * most_bytes / 8 + i] = reinterpret_cast<const uint64_t*>(tile)[i];
    }
  }
  barrier();

  const int word = thread_index() % 4;
  const int row = thread_index() / 4 % band_rows;
  const int column = thread_index() / (4 * band_rows) * block_weights;
  const int block = (first_column + column) / block_weights;
  const int blocks = divide_up(arguments.columns, block_weights);
  if (block >= blocks) return;
  const int own_row = row & (tile_rows - 1);
  const Repacking<id> repacking(
      {reinterpret_cast<const char*>(memory) + (row - own_row) * most_bytes, tile_rows, own_row, bytes}, column);
  char* into = arguments.bands + int64_t{band} * packing_of(id).band_bytes(blocks);
  uint32_t* words = reinterpret_cast<uint32_t*>(into) + (block * packing_of(id).bits * band_rows + row) * 4 + word;
  if constexpr (packing_of(id).is_plain()) {
    repacking.floats(word, words);
  } else {
    if constexpr (packing_of(id).has_records()) repacking.record(word, words);
    if constexpr (!packing_of(id).has_records()) repacking.codes(word, words);
    const int entry = block / packing_of(id).scale_blocks() * band_rows + row;
    if (word == 0 && block % packing_of(id).scale_blocks() == 0)
      repacking.scales(into + packing_of(id).scales_at(blocks) + entry * packing_of(id).block_scale_bytes());
    repacking.terms(
        word, into + packing_of(id).terms_at(blocks) + (block * band_rows + row) * packing_of(id).block_term_bytes());
  }
}

}  // namespace ochre::gpu
