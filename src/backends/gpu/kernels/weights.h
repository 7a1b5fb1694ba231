#pragma once

// Reading one row of a packed matrix.
#include "backends/gpu/kernels/scales.h"

namespace ochre::gpu {

template <Points points>
DEVICE_DATA PointCodes<points> device_point_codes;

// The signed values of the low or the high nibbles.
template <LayoutId id>
DEVICE uint32_t table_quad(uint32_t nibbles, int side) {
  constexpr Table table = packing_of(id).table;
  constexpr Piece bytes = {table_word(table, 0), table_word(table, 1), table_word(table, 2), table_word(table, 3)};
  const QuadPair both = look_up<table_size(table) <= 8 ? 8 : 16>(bytes, nibbles);
  return side == 0 ? both.x : both.y;
}

// `indices` is the word of the group's record that has the quad's points.
template <LayoutId id>
DEVICE uint32_t lattice_quad(const BlockScales<id>& scales, unsigned group, uint32_t indices, unsigned quad) {
  return table_quad<id>(scales.lattice(group).codes(device_point_codes<packing_of(id).points>.at, indices, quad / 2),
                        quad % 2);
}

// The stored bits of a quad at the bottom of four bytes, or their entries in the layout's table.
template <LayoutId id>
DEVICE uint32_t stored_quad(uint32_t low_word, uint32_t high_word, uint32_t top_word, int group, int half) {
  constexpr int low = packing_of(id).low_bits();
  constexpr int high = packing_of(id).high_bits();
  if constexpr (packing_of(id).has_table() || low + high == 3) {
    // Both halves share this much.
    uint32_t nibbles = low == 4 ? low_word : low_word >> half_shift(low, group, 0) & 0x33333333;
    if constexpr (high > 0) nibbles |= high_word >> half_shift(high, group, 0) << 2 & 0x44444444;
    if constexpr (packing_of(id).has_table()) return table_quad<id>(nibbles, half);
    return nibbles >> 4 * half & quad_mask(3);
  }
  uint32_t codes = low_word >> half_shift(low, group, half) & quad_mask(low);
  if constexpr (high > 0) codes |= (high_word >> half_shift(high, group, half) & quad_mask(high)) << low;
  if constexpr (constexpr int top = packing_of(id).top_bits(); top > 0)
    codes |= (top_word >> half_shift(top, group, half) & quad_mask(top)) << (low + high);
  return codes;
}

// Four codes of at most a byte. An E5M2 is the top of a half, and an E3M2 becomes one when its sign moves up.
template <Element element>
DEVICE HalfQuad from_small_floats(uint32_t quad) {
  if constexpr (element == Element::e4m3) return from_e4m3(quad);
  if constexpr (element == Element::e3m2) quad = (quad + 0x60606060) & 0x9F9F9F9F;
  constexpr Half gain = small_float_gain(element);
  return {as<HalfPair>(quad << 8 & 0xFF00FF00) * gain, as<HalfPair>(quad & 0xFF00FF00) * gain};
}

// The 32 weights of a group, in registers. Below, `group` is this one's place in its block.
template <LayoutId id>
struct Group {
  static constexpr Packing packing = packing_of(id);
  static constexpr int count = packing.is_plain() || packing.has_records() || packing.bits == 8
                                   ? divide_up(packing.bits, 4)
                                   : 1 + (packing.high_bits() > 0) + packing.top_bits();
  static constexpr int code_zero = packing.has_table() ? 128 : packing.zero;

  Piece pieces[count];

  // Quad 0 to 7 of an integer layout. Each value is step * byte - code_zero.
  DEVICE uint32_t codes(const BlockScales<id>& scales, unsigned group, int quad) const {
    constexpr uint32_t flip = packing.is_signed() || packing.has_table() ? code_zero * 0x01010101U : 0;
    if constexpr (packing.is_lattice()) {
      return lattice_quad(scales, group, word(quad / packing_of(id).point_weights()), quad) ^ flip;
    } else {
      return stored(group, quad) ^ flip;
    }
  }

  // Of a sparse layout: four of the 16 kept values, and where one of the 16 belongs in its quad.
  DEVICE HalfQuad kept(int four) const {
    if constexpr (packing.element != Element::f16) return from_small_floats<packing.element>(word(four));
    const auto low = as<HalfPair>(word(2 * four));
    const auto high = as<HalfPair>(word(2 * four + 1));
    return {{low.x, high.x}, {low.y, high.y}};
  }
  DEVICE uint32_t places() const { return word(packing.bits - 1); }
  DEVICE unsigned place(int index) const { return places() >> 2 * index & 3; }

  // A quad of small floats or of halves.
  DEVICE HalfQuad halves(unsigned group, int quad) const {
    if constexpr (packing.is_sparse) {
      const auto placed = [&](int index) {
        return uint64_t{as<uint16_t>(kept(index / 4)[index % 4])} << 16 * place(index);
      };
      const auto dense = as<Vector<Half, 4>>(placed(2 * quad) | placed(2 * quad + 1));
      return {dense.xz, dense.yw};
    } else if constexpr (packing.element == Element::f16) {
      return kept(quad);
    } else {
      return from_small_floats<packing.element>(stored(group, quad));
    }
  }

  DEVICE uint32_t word(int index) const { return pieces[index / 4][index % 4]; }
  DEVICE float real(int weight) const {
    if constexpr (packing.element == Element::f32) return as<float>(word(weight));
    if constexpr (packing.element == Element::f16) return as<HalfPair>(word(weight / 2))[weight % 2];
    return as<float>(weight % 2 == 0 ? word(weight / 2) << 16 : word(weight / 2) & 0xFFFF0000);
  }

 private:
  DEVICE uint32_t stored(unsigned group, int quad) const {
    const uint32_t low_word = pieces[packing.bits == 8 ? quad / 4 : 0][quad % 4];
    const uint32_t high_word = pieces[count - 1 - packing_of(id).top_bits()][quad % 4];
    return stored_quad<id>(low_word, high_word, pieces[count - 1][quad % 4], group % block_groups, quad / 4);
  }
};

// Which of a block's pieces is number `index` of a `Group` of codes.
template <LayoutId id>
DEVICE int group_piece(unsigned group, int index) {
  constexpr int low = packing_of(id).low_bits();
  constexpr int high = packing_of(id).high_bits();
  if (packing_of(id).top_bits() > 0 && index == 2) return low + high;
  return low >= 8 ? Group<id>::count * group + index : index == 0 ? group * low / 4 : low + group * high / 4;
}

// A block's scales, and `words` words of each of its pieces from `first_word` on. Records come whole.
template <LayoutId id, int words = 4>
struct Block {
  static constexpr Packing packing = packing_of(id);
  static constexpr int count = packing.bits - packing.has_sign_word();
  using Share = Vector<uint32_t, packing.has_records() ? 4 : words>;

  Share pieces[count];
  BlockScales<id> scales;

  // How far the operands of a group are shifted up. Narrow codes stay where they lie in their nibble, which saves a
  // shift for each, and signed codes go to the top of their byte.
  static constexpr int lift(int group) {
    return packing_of(id).is_signed()   ? 8 - packing.bits
           : packing_of(id).is_narrow() ? half_shift(packing.bits, group, 0)
                                        : 0;
  }

  // Four signed bytes.
  DEVICE uint32_t operand(int group, int half, int word, int first_word = 0) const {
    constexpr int low = packing.low_bits();
    constexpr int high = packing.high_bits();
    if constexpr (packing.is_lattice()) {
      return lattice_quad(scales, group, pieces[half % count][group], 4 * half + first_word + word);
    } else {
      const uint32_t low_word = pieces[half_piece(low, group, half)][word];
      if constexpr (packing.is_narrow()) return low_word >> 4 * half & quad_mask(low) << lift(group);
      const uint32_t high_word = pieces[high > 0 ? low + half_piece(high, group, half) : 0][word];
      return stored_quad<id>(low_word, high_word, pieces[count - 1][word], group, half) << lift(group);
    }
  }

  DEVICE Group<id> group(int index) const {
    Group<id> found;
#pragma unroll
    for (int i = 0; i < (packing.is_sparse ? count : Group<id>::count); ++i) {
      if constexpr (packing.is_sparse) found.pieces[i / 4][i % 4] = pieces[i][index];
      if constexpr (!packing.is_sparse) found.pieces[i] = pieces[group_piece<id>(index, i)];
    }
    return found;
  }
};

// A member function of `packing` must not be called at run time: the compiler would then keep it in device memory, and
// read every field from there.
template <LayoutId id>
class PackedRow {
  static constexpr Packing packing = packing_of(id);

 public:
  DEVICE PackedRow(const char* bands, unsigned blocks, unsigned band, int row)
      : band_(bands + uint64_t{band} * packing_of(id).band_bytes(blocks)), blocks_(blocks), row_(row) {}

  // A row further down the band. A constant distance becomes an offset in each load.
  DEVICE PackedRow below(int distance) const {
    PackedRow other = *this;
    other.distance_ = distance;
    return other;
  }

  DEVICE BlockScales<id> load_scales(int block) const {
    BlockScales<id> scales = {};
    const unsigned entry = static_cast<unsigned>(block) / packing_of(id).scale_blocks() * band_rows + row_;
    const uint32_t plane = packing_of(id).scales_at(blocks_);
    if constexpr (packing.block_scale_bytes() == 2) scales.entries = *item<uint16_t>(plane, entry);
    if constexpr (packing.block_scale_bytes() == 4) scales.entries = *item<uint32_t>(plane, entry);
    if constexpr (packing.block_scale_bytes() == 8) scales.entries = *item<uint64_t>(plane, entry);
    if constexpr (packing.block_scale_bytes() == 16) scales.words = *item<Piece>(plane, entry);
    if constexpr (packing.has_sign_word()) scales.words = *piece_address(block, packing.bits - 1);
    if constexpr (constexpr int words = packing.term_bytes(); words > 0) {
      struct alignas(words == 2 ? 8 : 4) Entry {
        uint32_t at[words];
      };
      const Entry loaded = *item<Entry>(packing_of(id).terms_at(blocks_), block * band_rows + row_);
#pragma unroll
      for (int i = 0; i < words; ++i) scales.terms[i] = loaded.at[i];
    }
    return scales;
  }

  DEVICE Group<id> load_group(int block, unsigned group) const {
    Group<id> loaded;
    if constexpr (packing.has_records()) {
#pragma unroll
      for (int i = 0; i < Block<id>::count; ++i)
        loaded.pieces[i / 4][i % 4] = reinterpret_cast<const uint32_t*>(piece_address(block, i))[group];
    } else {
#pragma unroll
      for (int i = 0; i < Group<id>::count; ++i) loaded.pieces[i] = *piece_address(block, group_piece<id>(group, i));
    }
    return loaded;
  }

  template <int words = 4>
  DEVICE Block<id, words> load_block(int block, int first_word = 0) const {
    Block<id, words> loaded;
    const auto* from =
        reinterpret_cast<const uint32_t*>(piece_address(block, 0)) + (packing_of(id).has_records() ? 0 : first_word);
#pragma unroll
    for (int piece = 0; piece < loaded.count; ++piece)
      loaded.pieces[piece] = load_once(reinterpret_cast<const Block<id, words>::Share*>(from + piece * 4 * band_rows));
    loaded.scales = load_scales(block);
    return loaded;
  }

  DEVICE const Piece* piece_address(int block, int piece) const {
    return reinterpret_cast<const Piece*>(band_) +
           static_cast<unsigned>((block * packing.bits + piece) * band_rows + row_) + distance_;
  }

 private:
  // One address serves every plane, with an offset of 32 bits.
  template <class T>
  DEVICE const T* item(uint32_t plane, uint32_t index) const {
    return reinterpret_cast<const T*>(band_ + (plane + index * uint32_t{sizeof(T)})) + distance_;
  }

  const char* band_;
  unsigned blocks_;
  int row_;
  int distance_ = 0;
};

}  // namespace ochre::gpu
