#pragma once

// One tile of weights times one block of rows. Decoding is the block of one row, so every row takes the same sums in
// the same order. Weights are unpacked in registers, once for the whole block.
#include <cstring>

#include "backends/cpu/buffer.h"
#include "backends/cpu/kernels/activations.h"

HWY_BEFORE_NAMESPACE();
namespace ochre::cpu::HWY_NAMESPACE {

// As many rows as have room for their sums in registers.
constexpr int block_rows = has_32_registers ? 6 : HWY_TARGET == HWY_AVX2 ? 4 : 2;

// A core reads four pages at once faster than one after another. So while it works through one window of four pages,
// it asks for the next, a little of each page in turn. What lies from `end` on is another thread's.
// Whole blocks of rows are bound by their arithmetic, and only ask for what lies a page further on.
template <int rows, int bytes>
HWY_INLINE void read_ahead(const uint8_t* piece, const uint8_t* end) {
  constexpr int page = 4096;
  constexpr int pages = rows < block_rows ? 4 : 1;
  const uintptr_t place = reinterpret_cast<uintptr_t>(piece) % (pages * page);
  const uint8_t* first = piece - place + pages * page + place / pages;
#pragma GCC unroll 64
  for (int index = 0; index < pages; ++index) {
    const uint8_t* start = pages > 1 ? std::min(first + index * page, end) : first;
#pragma GCC unroll 64
    for (int at = 0; at < bytes / pages; at += cache_line) __builtin_prefetch(start + at);
  }
}

template <LayoutId id, int rows>
HWY_INLINE void read_ahead_of_slab(const uint8_t* span, int slab, const uint8_t* end) {
  constexpr int bytes = span_shape(id).bytes() * tile_rows / span_shape(id).slabs();
  read_ahead<rows, bytes>(span + slab * bytes, end);
}

// Keeps integer sums in their written order. Left free, the compiler makes every product first, and spills them.
// A volatile statement also orders loads, which would stop several strips from sharing theirs.
template <int strips, class Vector>
HWY_INLINE Vector in_order(Vector sum) {
  if constexpr (strips == 1) {
    asm volatile("" : "+v"(sum.raw));
  } else {
    asm("" : "+v"(sum.raw));
  }
  return sum;
}

// Calls add(index, half, codes, input) for every pair of vectors that one quad of some strips has to multiply. `index`
// counts the inputs: each row of the first strip, then of the next.
template <LayoutId id, int strips, int rows, class Add>
HWY_INLINE void for_each_product(const uint8_t* lines, int first_strip, int quad, int plane, const IntegerStrip* inputs,
                                 Add add) {
#pragma GCC unroll 64
  for (int strip = 0; strip < strips; ++strip) {
    const Bytes codes[2] = {load_codes<id>(lines, first_strip + strip, quad, plane),
                            load_codes<id>(lines + 4 * lanes, first_strip + strip, quad, plane)};
#pragma GCC unroll 64
    for (int index = strip * rows; index < (strip + 1) * rows; ++index) {
      int32_t quad_codes;
      std::memcpy(&quad_codes, inputs[index].codes + 4 * quad, 4);
#pragma GCC unroll 2
      for (int half = 0; half < 2; ++half) add(index, half, codes[half], hn::BitCast(i8, hn::Set(i32, quad_codes)));
    }
  }
}

// Adds the exact products of `quads` quads, from `first` on.
template <LayoutId id, int strips, int rows, int quads>
HWY_INLINE void add_dots(const uint8_t* lines, int strip, int first, const IntegerStrip* inputs,
                         Ints (&dots)[strips * rows][2]) {
  if constexpr (has_quad_dot) {
#pragma GCC unroll 64
    for (int quad = first; quad < first + quads; ++quad) {
      for_each_product<id, strips, rows>(
          lines, strip, quad, 0, inputs, [&](int index, int half, Bytes codes, SignedBytes input) HWY_ATTR {
            dots[index][half] = hn::SumOfMulQuadAccumulate(i32, codes, input, dots[index][half]);
          });
    }
  } else {
    // Pairs of products gather in 16 bits, for as many quads as cannot overflow them.
    constexpr int bits = operand_bits(layout_of(id));
    constexpr int planes = bits == 8 ? 2 : 1;
    constexpr int run = std::min(quads, INT16_MAX / (2 * largest_activation << std::max(bits / planes, 4)));
#pragma GCC unroll 64
    for (int pass = 0; pass < planes * quads / run; ++pass) {
      const int plane = pass % planes;
      const int start = first + pass / planes * run;
      Shorts pairs[strips * rows][2];
#pragma GCC unroll 64
      for (int quad = start; quad < start + run; ++quad) {
        for_each_product<id, strips, rows>(
            lines, strip, quad, plane, inputs, [&](int index, int half, Bytes codes, SignedBytes input) HWY_ATTR {
              const Shorts product = hn::SatWidenMulPairwiseAdd(i16, codes, input);
              pairs[index][half] = in_order<strips>(quad == start ? product : pairs[index][half] + product);
            });
      }
#pragma GCC unroll 64
      for (int index = 0; index < strips * rows; ++index) {
#pragma GCC unroll 2
        for (int half = 0; half < 2; ++half) {
          dots[index][half] = in_order<strips>(
              dots[index][half] + hn::WidenMulPairwiseAdd(i32, pairs[index][half], hn::Set(i16, 1 << 4 * plane)));
        }
      }
    }
  }
}

// Adds a slab of one strip.
template <LayoutId id, int rows>
HWY_INLINE void add_slab(const uint8_t* span, int slab_index, const IntegerStrip* inputs, Floats (&sums)[rows][2]) {
  constexpr SpanShape shape = span_shape(id);
  constexpr int quads = shape.group / 4;
  const uint8_t* slab = span + shape.slab_at(slab_index) * tile_rows;
  const uint8_t* lines = slab + shape.lines_at() * tile_rows;
  alignas(cache_line) uint8_t expanded[expanded_bytes];
  if constexpr (shape.is_lattice()) {
    expand_lattice<id>(slab, expanded);
    slab = expanded;
    lines = expanded + 2 * tile_rows;
  }
#pragma GCC unroll 64
  for (int group = 0; group < strip_quads / quads; ++group) {
    Ints dots[rows][2];
#pragma GCC unroll 64
    for (int row = 0; row < rows; ++row) {
      dots[row][0] = dots[row][1] = hn::Set(i32, code_zero(shape) == 0 ? 0 : inputs[row].offsets[group]);
    }
    add_dots<id, 1, rows, quads>(lines, 0, group * quads, inputs, dots);
#pragma GCC unroll 64
    for (int half = 0; half < 2; ++half) {
      const uint8_t* terms = slab + group * tile_rows + half * lanes;
      Floats scale = load_span_scales<id>(span, half);
      if constexpr (shape.terms == Terms::gains) {
        scale *= load_group_gains(span, half, slab_index * shape.strip_groups() + group);
      } else if constexpr (shape.two_level()) {
        scale *= load_group_scales<id>(terms);
      }
#pragma GCC unroll 64
      for (int row = 0; row < rows; ++row) {
        sums[row][half] =
            hn::MulAdd(hn::ConvertTo(f32, dots[row][half]), scale * hn::Set(f32, inputs[row].scale), sums[row][half]);
      }
      if constexpr (shape.has_min()) {
        const Floats minimum = load_minimums<id>(span, half, terms);
#pragma GCC unroll 64
        for (int row = 0; row < rows; ++row) {
          sums[row][half] = hn::NegMulAdd(minimum, hn::Set(f32, inputs[row].sums[group]), sums[row][half]);
        }
      }
    }
  }
}

// Adds a slab of several strips, less the weights' scale. One row has the registers to take all the strips at once.
template <LayoutId id, int rows>
HWY_INLINE void add_narrow_slab(const uint8_t* lines, const IntegerStrip* inputs, Floats (&sums)[rows][2]) {
  constexpr int strips = span_shape(id).slab_strips();
  constexpr int together = rows == 1 ? strips : 1;
#pragma GCC unroll 1
  for (int strip = 0; strip < strips; strip += together, inputs += together * rows) {
    Ints dots[together * rows][2];
#pragma GCC unroll 64
    for (auto& dot : dots) dot[0] = dot[1] = hn::Zero(i32);
    add_dots<id, together, rows, strip_quads>(lines, strip, 0, inputs, dots);
#pragma GCC unroll 64
    for (int index = 0; index < together * rows; ++index) {
#pragma GCC unroll 2
      for (int half = 0; half < 2; ++half) {
        Floats& sum = sums[index % rows][half];
        sum = hn::MulAdd(hn::ConvertTo(f32, dots[index][half]), hn::Set(f32, inputs[index].scale), sum);
      }
    }
    if (together < strips) HWY_FENCE;  // reloading the lines is cheaper than spilling them
  }
}

template <int rows>
HWY_INLINE void clear(Floats (&sums)[rows][2]) {
#pragma GCC unroll 64
  for (int row = 0; row < rows; ++row) sums[row][0] = sums[row][1] = hn::Zero(f32);
}

template <int rows>
HWY_INLINE void store(const Floats (&sums)[rows][2], float* into) {
#pragma GCC unroll 64
  for (int index = 0; index < 2 * rows; ++index) hn::StoreU(sums[index / 2][index % 2], f32, into + index * lanes);
}

template <LayoutId id, int rows>
HWY_FLATTEN void multiply_integers(const uint8_t* span, const uint8_t* end, const std::byte* block, int columns,
                                   float* into) {
  constexpr SpanShape shape = span_shape(id);
  const auto* inputs = reinterpret_cast<const IntegerStrip*>(block);
  Floats sums[rows][2];
  clear(sums);
  for (int column = 0; column < columns; column += shape.span, span += shape.bytes() * tile_rows) {
#pragma GCC unroll 1
    for (int slab = 0; slab < shape.slabs(); ++slab, inputs += rows) {
      if (shape.has_row_scale() && column + slab * strip_columns == columns) break;
      read_ahead_of_slab<id, rows>(span, slab, end);
      add_slab<id>(span, slab, inputs, sums);
    }
  }
  store(sums, into);
}

// For layouts whose strips share nibbles. The registers hold the sums of one span, and the totals stay in memory.
template <LayoutId id, int rows>
HWY_FLATTEN void multiply_narrow(const uint8_t* span, const uint8_t* end, const std::byte* block, int columns,
                                 float* into) {
  constexpr SpanShape shape = span_shape(id);
  const auto* inputs = reinterpret_cast<const IntegerStrip*>(block);
  std::fill_n(into, rows * tile_rows, 0);
  for (int column = 0; column < columns; column += shape.span, span += shape.bytes() * tile_rows) {
    Floats sums[rows][2];
#pragma GCC unroll 64
    for (int row = 0; row < rows; ++row) sums[row][0] = sums[row][1] = hn::Set(f32, inputs[row].start);
#pragma GCC unroll 1
    for (int slab = 0; slab < shape.slabs(); ++slab, inputs += shape.slab_strips() * rows) {
      read_ahead_of_slab<id, rows>(span, slab, end);
      add_narrow_slab<id>(span + shape.slab_at(slab) * tile_rows, inputs, sums);
    }
#pragma GCC unroll 64
    for (int index = 0; index < 2 * rows; ++index) {
      const Floats scale = load_as_floats<hwy::float16_t>(span + index % 2 * 2 * lanes);
      float* total = into + index * lanes;
      hn::StoreU(hn::MulAdd(sums[index / 2][index % 2], scale, hn::LoadU(f32, total)), f32, total);
    }
  }
}

template <class Weight, int rows>
HWY_FLATTEN void multiply_floats(const uint8_t* tile, const uint8_t* end, const std::byte* block, int columns,
                                 float* into) {
  constexpr int column_bytes = sizeof(Weight) * tile_rows;
  const auto* inputs = reinterpret_cast<const FloatStrip*>(block);
  Floats sums[rows][2];
  clear(sums);
  for (int left = columns; left > 0; left -= strip_columns, inputs += rows) {
    for (int column = 0; column < std::min(left, strip_columns); ++column, tile += column_bytes) {
      if (column % 8 == 0) read_ahead<rows, 8 * column_bytes>(tile, end);
      const Floats weights[2] = {load_as_floats<Weight>(tile), load_as_floats<Weight>(tile + column_bytes / 2)};
#pragma GCC unroll 64
      for (int row = 0; row < rows; ++row) {
        const Floats input = hn::Set(f32, inputs[row].values[column]);
#pragma GCC unroll 2
        for (int half = 0; half < 2; ++half) sums[row][half] = hn::MulAdd(weights[half], input, sums[row][half]);
      }
    }
  }
  store(sums, into);
}

template <LayoutId id, int rows>
HWY_FLATTEN void multiply_small_floats(const uint8_t* span, const uint8_t* end, const std::byte* block, int columns,
                                       float* into) {
  constexpr SpanShape shape = span_shape(id);
  const auto* inputs = reinterpret_cast<const FloatStrip*>(block);
  Floats sums[rows][2];
  clear(sums);
  for (int column = 0; column < columns; column += strip_columns, inputs += rows) {
    const int slab = static_cast<unsigned>(column) / strip_columns % shape.slabs();
    read_ahead_of_slab<id, rows>(span, slab, end);
#pragma GCC unroll 64
    for (int half = 0; half < 2; ++half) {
      const Floats scale = load_span_scales<id>(span, half) * hn::Set(f32, small_float_gain(shape.element));
#pragma GCC unroll 2
      for (int quad = 0; quad < strip_quads; ++quad) {
        Floats weights[4];
        load_small_floats<id>(span + shape.slab_at(slab) * tile_rows + 4 * half * lanes, quad, scale, weights);
#pragma GCC unroll 64
        for (int index = 0; index < 4 * rows; ++index) {
          const Floats input = hn::Set(f32, inputs[index % rows].values[4 * quad + index / rows]);
          sums[index % rows][half] = hn::MulAdd(weights[index / rows], input, sums[index % rows][half]);
        }
      }
    }
    if (slab + 1 == shape.slabs()) span += shape.bytes() * tile_rows;
  }
  store(sums, into);
}

}  // namespace ochre::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
