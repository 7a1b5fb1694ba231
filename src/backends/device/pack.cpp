#include "backends/device/pack.h"

#include <algorithm>
#include <cstring>

#include "weights/format.h"

namespace ochre::gpu {
namespace {

// Adds bits `first_bit` onward of a block's codes to `words`, as a plane of `width` bits.
template <int width, int first_bit>
void pack_plane(const uint8_t* codes, uint32_t flip, uint32_t* words) {
  for (int group = 0; group < block_groups; ++group) {
#pragma GCC unroll 64
    for (int quad = 0; quad < 8; ++quad) {
      uint32_t four;
      std::memcpy(&four, codes + group * group_weights + 4 * quad, sizeof four);
      words[4 * half_piece(width, group, quad / 4) + quad % 4] |= ((four ^ flip) >> first_bit & quad_mask(width))
                                                                  << half_shift(width, group, quad / 4);
    }
  }
}

void place_pieces(const void* pieces, size_t bytes, int first_piece, int row, std::byte* band) {
  for (size_t at = 0; at < bytes; at += piece_bytes) {
    std::memcpy(band + ((first_piece + at / piece_bytes) * band_rows + row) * piece_bytes,
                static_cast<const std::byte*>(pieces) + at, std::min<size_t>(piece_bytes, bytes - at));
  }
}

template <LayoutId id>
void pack_codes(const uint8_t* codes, int block, int row, std::byte* band) {
  constexpr Packing packing = packing_of(id);
  constexpr uint32_t flip = packing.is_signed() ? packing.zero * 0x01010101U : 0;
  uint32_t words[block_groups * packing.bits] = {};
  if constexpr (packing.has_records()) {
    for (int i = 0; i < block_groups * packing.bits; ++i)
      std::memcpy(&words[i % packing.bits * block_groups + i / packing.bits], codes + 4 * i, 4);
  } else {
    pack_plane<packing.low_bits(), 0>(codes, flip, words);
    if constexpr (packing.high_bits() > 0)
      pack_plane<packing.high_bits(), packing.low_bits()>(codes, flip, words + block_groups * packing.low_bits());
    if constexpr (constexpr int first_bit = packing.bits - packing.top_bits(); packing.top_bits() > 0)
      pack_plane<packing.top_bits(), first_bit>(codes, flip, words + block_groups * first_bit);
  }
  place_pieces(words, sizeof words, block * packing.bits, row, band);
}

template <LayoutId id>
void pack_row(Unpacked& fields, int blocks, int row, std::byte* band) {
  constexpr Packing packing = packing_of(id);
  constexpr int block_spans = std::max(1, block_weights / packing.span);
  fields.resize(packing, blocks * block_weights);
  for (int block = 0; block < blocks; ++block) {
    pack_codes<id>(&fields.codes[block * block_groups * strip_code_bytes(packing)], block, row, band);
    const int entry = block / packing.scale_blocks();
    std::byte* scales = band + packing.scales_at(blocks) + (entry * band_rows + row) * packing.block_scale_bytes();
    for (int i = 0; i < block_spans; ++i)
      std::memcpy(scales + i * packing.scale_bytes(), &fields.scales[entry * block_spans + i], packing.scale_bytes());
    std::byte* terms = band + packing.terms_at(blocks) + (block * band_rows + row) * packing.block_term_bytes();
    for (int i = 0; i < packing.block_term_bytes(); ++i)
      terms[i] = static_cast<std::byte>(fields.terms[block * block_groups + i % block_groups] >> i / block_groups * 8);
  }
}

}  // namespace

PackedShape::PackedShape(const gguf::Tensor& matrix)
    : layout(format_of(matrix).layout),
      bands(static_cast<int>(divide_up(matrix.rows(), band_rows))),
      blocks(static_cast<int>(divide_up(matrix.columns(), block_weights))) {}

void pack_band(const gguf::Tensor& matrix, int band, std::span<std::byte> into) {
  const Format& format = format_of(matrix);
  const PackedShape shape(matrix);
  const auto rows = static_cast<int>(std::min<int64_t>(band_rows, matrix.rows() - band * band_rows));
  const size_t row_bytes = matrix.row_bytes();
  std::vector<std::byte> stored(rows * row_bytes);
  matrix.read_rows(band * band_rows, stored);
  std::ranges::fill(into, std::byte{0});
  Unpacked fields;
  with_layout(shape.layout, [&]<LayoutId id>() {
    for (int row = 0; row < rows; ++row) {
      const std::span<const std::byte> blocks = std::span(stored).subspan(row * row_bytes, row_bytes);
      if constexpr (!layout_of(id).is_plain()) {
        format.unpack(blocks, fields, matrix.factor(band * band_rows + row));
        pack_row<id>(fields, shape.blocks, row, into.data());
      } else {
        place_pieces(blocks.data(), blocks.size(), 0, row, into.data());
      }
    }
  });
}

}  // namespace ochre::gpu
