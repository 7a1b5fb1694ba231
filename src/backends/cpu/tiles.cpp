#include "backends/cpu/tiles.h"

#include <cstring>
#include <type_traits>
#include <vector>

#include "weights/format.h"

namespace ochre::cpu {
namespace {

constexpr uint64_t bytes_per_read = 256 << 10;
constexpr uint32_t every_byte = 0x01010101;

// One row's items in a span, or in a float tile.
struct Lane {
  uint8_t* start;
  int tile_rows;
  int row;

  template <class T>
  T get(size_t offset) const {
    T item;
    std::memcpy(&item, start + offset * tile_rows + row * sizeof(T), sizeof(T));
    return item;
  }
  template <class T>
  void set(size_t offset, T item) const {
    std::memcpy(start + offset * tile_rows + row * sizeof(T), &item, sizeof(T));
  }
  void advance(int bytes) { start += bytes * tile_rows; }
};

Lane lane_of(const TiledMatrix& matrix, int row) {
  return {matrix.tile(row / matrix.tile_rows), matrix.tile_rows, row % matrix.tile_rows};
}

template <LayoutId id>
void pack_lines(const uint8_t* codes, const Lane& lane, int offset) {
  constexpr SpanShape shape = span_shape(id);
  uint32_t lines[shape.slab_lines()] = {};
  if constexpr (shape.has_records()) {
    std::memcpy(lines, codes, sizeof lines);
  } else {
#pragma GCC unroll 32
    for (int index = 0; index < shape.slab_strips() * strip_quads; ++index) {
      uint32_t quad;
      std::memcpy(&quad, codes + 4 * index, 4);
      const BitField low = shape.low_field(index / strip_quads, index % strip_quads);
      lines[low.line] |= (quad & low.mask() * every_byte) << low.shift;
      if constexpr (shape.high_bits() > 0) {
        const BitField high = shape.high_field(index);
        lines[high.line] |= (quad >> low.bits & high.mask() * every_byte) << high.shift;
      }
      if constexpr (shape.top_bits() > 0) {
        const BitField top = shape.top_field(index);
        lines[top.line] |= (quad >> (shape.bits - top.bits) & top.mask() * every_byte) << top.shift;
      }
    }
  }
  for (int line = 0; line < shape.slab_lines(); ++line) lane.set(offset + 4 * line, lines[line]);
}

template <LayoutId id>
void pack_spans(const Unpacked& row, Lane lane) {
  constexpr SpanShape shape = span_shape(id);
  for (size_t strip = 0; const uint32_t scale : row.scales) {
    if (shape.scale == Scale::power) lane.set<uint8_t>(0, scale);
    if (shape.has_word_scale()) lane.set(0, scale);
    if (shape.scale == Scale::half || shape.has_min()) lane.set<uint16_t>(0, scale);
    if (shape.has_min()) lane.set<uint16_t>(shape.min_scale_at(), scale >> 16);
    for (int slab = 0; slab < shape.slabs() && strip < row.terms.size(); ++slab, strip += shape.slab_strips()) {
      const int at = shape.slab_at(slab);
      for (int byte = 0; byte < shape.term_bytes(); ++byte) lane.set<uint8_t>(at + byte, row.terms[strip] >> 8 * byte);
      pack_lines<id>(&row.codes[strip * strip_code_bytes(shape)], lane, at + shape.lines_at());
    }
    lane.advance(shape.bytes());
  }
}

template <class Bits>
void pack_floats(std::span<const std::byte> row, const Lane& lane) {
  for (size_t offset = 0; offset < row.size(); offset += sizeof(Bits)) {
    Bits item;
    std::memcpy(&item, &row[offset], sizeof item);
    lane.set(offset, item);
  }
}

// Undoes the packing of one strip. It needs no speed, since only single rows are looked up.
void unpack_strip(const SpanShape& shape, Lane lane, int strip, Unpacked& into) {
  const int span = strip * strip_columns / shape.span;
  lane.advance(span * shape.bytes());
  uint32_t& scale = into.scales[span];
  if (shape.scale == Scale::power) scale = lane.get<uint8_t>(0);
  if (shape.has_word_scale()) scale = lane.get<uint32_t>(0);
  if (shape.scale == Scale::half || shape.has_min()) scale = lane.get<uint16_t>(0);
  if (shape.has_min()) scale |= uint32_t{lane.get<uint16_t>(shape.min_scale_at())} << 16;
  const int at = shape.slab_at(strip / shape.slab_strips() % shape.slabs());
  for (int byte = 0; byte < shape.term_bytes(); ++byte) into.terms[strip] |= lane.get<uint8_t>(at + byte) << 8 * byte;
  const auto line = [&](int index) { return lane.get<uint32_t>(at + shape.lines_at() + 4 * index); };
  const auto read = [&](BitField field) { return line(field.line) >> field.shift & field.mask() * every_byte; };
  for (int word = 0; word < strip_code_bytes(shape) / 4; ++word) {
    uint32_t codes = shape.has_records() ? line(word) : read(shape.low_field(strip % shape.slab_strips(), word));
    if (shape.high_bits() > 0) codes |= read(shape.high_field(word)) << shape.low_bits();
    if (shape.top_bits() > 0) codes |= read(shape.top_field(word)) << (shape.bits - shape.top_bits());
    std::memcpy(&into.codes[strip * strip_code_bytes(shape) + 4 * word], &codes, 4);
  }
}

}  // namespace

TiledMatrix tiled_shape(const gguf::Tensor& tensor, int tile_rows) {
  const LayoutId layout = format_of(tensor).layout;
  const uint64_t row_bytes = span_shape(layout).row_bytes(tensor.columns());
  return {layout, static_cast<int>(tensor.rows()), static_cast<int>(tensor.columns()), tile_rows,
          row_bytes * tile_rows};
}

void load_tiles(const gguf::Tensor& tensor, const TiledMatrix& matrix, ThreadPool& pool) {
  const Format& format = format_of(tensor);
  const uint64_t row_bytes = tensor.row_bytes();
  const int rows_per_read = divide_up(bytes_per_read, matrix.tile_bytes) * matrix.tile_rows;
  pool.for_each(divide_up(matrix.rows, rows_per_read), [&](int index, int) {
    const int first = index * rows_per_read;
    const int count = std::min(rows_per_read, matrix.rows - first);
    std::vector<std::byte> blocks(count * row_bytes);
    tensor.read_rows(first, blocks);
    Unpacked unpacked;
    for (int row = 0; row < count; ++row) {
      const auto bytes = std::span(blocks).subspan(row * row_bytes, row_bytes);
      with_layout(matrix.layout, [&]<LayoutId id>() {
        if constexpr (!layout_of(id).is_plain()) {
          format.unpack(bytes, unpacked, tensor.factor(first + row));
          pack_spans<id>(unpacked, lane_of(matrix, first + row));
        } else {
          pack_floats<std::conditional_t<layout_of(id).bits == 16, uint16_t, uint32_t>>(bytes,
                                                                                        lane_of(matrix, first + row));
        }
      });
    }
  });
}

void decode_row(const TiledMatrix& matrix, int row, std::span<float> into) {
  Lane lane = lane_of(matrix, row);
  const SpanShape shape = span_shape(matrix.layout);
  if (!shape.is_plain()) {
    Unpacked fields;
    fields.resize(shape, matrix.columns);
    for (int strip = 0; strip * strip_columns < matrix.columns; ++strip) unpack_strip(shape, lane, strip, fields);
    return fields.decode(matrix.layout, into.first(matrix.columns));
  }
  for (int column = 0; column < matrix.columns; ++column, lane.advance(shape.bits / 8)) {
    if (shape.element == Element::f32) into[column] = lane.get<float>(0);
    if (shape.element == Element::f16) into[column] = from_half(lane.get<uint16_t>(0));
    if (shape.element == Element::bf16) into[column] = from_bfloat(lane.get<uint16_t>(0));
  }
}

}  // namespace ochre::cpu
