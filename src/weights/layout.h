#pragma once

// Freestanding: GPU kernels include this too.
#include <stdint.h>

namespace ochre {

// Kernels take a row in strips, whose activations share a scale.
constexpr int strip_columns = 32;

// What a weight's own bits are: the code of an integer, or a float.
enum class Element : uint8_t { code, f32, f16, bf16, e4m3, e5m2, e3m2 };

// What a span of weights shares. Each is one little-endian entry.
enum class Scale : uint8_t {
  none,
  power,         // a byte e that stands for 2^(e - 127)
  half,          // 16 bits
  half_and_min,  // that, and above it a half that scales the minimums
  real,          // a float: the tensor's own factor
  logarithmic,   // 32 bits; see `log_scale.h`
};

// What the groups of a strip have of their own, in the bytes of one little-endian entry.
enum class Terms : uint8_t {
  none,
  scales,         // a signed byte for each group
  scale_and_min,  // two bytes below 128
  nibbles,        // a byte for each group: its scale, and above that its minimum
  small_floats,   // an E4M3 byte for each group, finite and not negative
  lattice,        // see `lattice.h`
  gains,          // no bytes: they are in the scale entry; see `log_scale.h`
};

// The integers that codes stand for, where they do not lie on a line.
enum class Table : uint8_t { none, e2m1, nonlinear, rocm4, rocm3, rocm2, ternary, iq1, iq2, iq3_xxs, iq3_s };

constexpr int table_size(Table table) {
  if (table == Table::rocm2 || table == Table::ternary) return 4;
  return table == Table::rocm3 || table == Table::iq1 || table == Table::iq2 ? 8 : 16;
}

constexpr int table_entry(Table table, int code) {
  constexpr int8_t nonlinear[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  constexpr int8_t iq1[] = {-7, 1, 9, 0, -9, -1, 7, 0};  // -8, 0 or 8, plus one or minus one
  if (table == Table::nonlinear) return nonlinear[code];
  if (table == Table::iq1) return iq1[code];
  // In the others the top bit is a sign.
  const int half = table_size(table) / 2;
  constexpr int8_t e2m1[] = {0, 1, 2, 3, 4, 6, 8, 12};
  constexpr int8_t rocm4[] = {0, 1, 2, 3, 4, 6, 8, 10};
  constexpr int8_t rocm3[] = {0, 1, 2, 4};
  constexpr int8_t rocm2[] = {1, 4};
  constexpr int8_t ternary[] = {0, 1};
  constexpr int8_t iq2[] = {8, 25, 43, 0};
  constexpr int8_t iq3_xxs[] = {4, 12, 20, 28, 36, 44, 52, 62};
  constexpr int8_t iq3_s[] = {1, 3, 5, 7, 9, 11, 13, 15};
  const int8_t* sizes = table == Table::e2m1      ? e2m1
                        : table == Table::rocm4   ? rocm4
                        : table == Table::rocm3   ? rocm3
                        : table == Table::rocm2   ? rocm2
                        : table == Table::ternary ? ternary
                        : table == Table::iq2     ? iq2
                        : table == Table::iq3_xxs ? iq3_xxs
                                                  : iq3_s;
  return code < half ? sizes[code] : -sizes[code - half];
}

// Four entries as bytes.
constexpr uint32_t table_word(Table table, int word) {
  uint32_t bytes = 0;
  for (int i = 0; i < 4; ++i) bytes |= (table_entry(table, (4 * word + i) % table_size(table)) & 0xFFU) << 8 * i;
  return bytes;
}

// The set of points from which a lattice layout picks its codes, several at a time.
enum class Points : uint8_t { none, iq1, iq2_xxs, iq2_xs, iq2_s, iq3_xxs, iq3_s };

// Which of a lattice's codes have a top bit of their own.
enum class Signs : uint8_t { none, each, even, octets, strip };

// What a weight's bits mean, apart from where they lie. A weight is
//   (scale * group_scale / 2^fraction_bits) * value - min_scale * group_min
// where an integer's value is its table's entry or step * code - zero. Factors that a layout lacks are 1.
//
// Lattice and sparse layouts have no code for each weight: a strip is a record of `bits` words. A sparse record keeps
// two of every four weights. It holds those 16 in order, and then a word with a nibble for each four: the place of the
// first in its low two bits, and the later place of the second above.
struct Layout {
  Element element = Element::code;
  int bits;
  int step = 1;
  int zero = 0;
  int group = strip_columns;
  int span = strip_columns;
  Scale scale = Scale::half;
  Terms terms = Terms::none;
  Table table = Table::none;
  int fraction_bits = 0;
  Points points = Points::none;
  Signs signs = Signs::none;
  bool is_sparse = false;

  constexpr bool is_integer() const { return element == Element::code; }
  // Floats that lie as they do in a file.
  constexpr bool is_plain() const { return scale == Scale::none && !is_sparse; }
  constexpr bool is_small_float() const { return !is_integer() && !is_plain(); }
  constexpr bool has_table() const { return table != Table::none; }
  constexpr bool is_lattice() const { return points != Points::none; }
  constexpr bool has_records() const { return is_lattice() || is_sparse; }
  constexpr bool has_min() const { return scale == Scale::half_and_min; }
  constexpr bool two_level() const { return terms != Terms::none; }
  constexpr bool has_float_terms() const { return terms == Terms::small_floats || terms == Terms::gains; }
  // Whether a scale entry is one 32-bit field.
  constexpr bool has_word_scale() const { return scale == Scale::real || scale == Scale::logarithmic; }
  // Whether the span's scale is the row's factor and not part of a file's block. A row may then end within a span.
  constexpr bool has_row_scale() const { return scale == Scale::real || terms == Terms::small_floats; }
  constexpr int strip_groups() const { return group < strip_columns ? strip_columns / group : 1; }
  constexpr float unit() const { return 1.0F / (1 << fraction_bits); }
  constexpr int value(int code) const { return has_table() ? table_entry(table, code) : step * code - zero; }
  // A code is split into up to three fields, each a power of two wide: 2 + 1, 4 + 1, 4 + 2 or 4 + 2 + 1.
  constexpr int top_bits() const { return bits == 7 ? 1 : 0; }
  constexpr int high_bits() const {
    return has_records() ? 0 : bits == 3 || bits == 5 ? 1 : bits == 6 || bits == 7 ? 2 : 0;
  }
  constexpr int low_bits() const { return bits - high_bits() - top_bits(); }

  // Of one entry.
  constexpr int scale_bytes() const {
    return scale == Scale::none ? 0 : scale == Scale::power ? 1 : scale == Scale::half ? 2 : 4;
  }
  constexpr int term_bytes() const {
    if (terms == Terms::lattice) return (extra_bits() - (signs == Signs::even ? 4 : 0) + 7) / 8;
    return terms == Terms::none || terms == Terms::gains ? 0 : terms == Terms::scale_and_min ? 2 : strip_groups();
  }

  // The fields of a lattice's strip, in bits.
  constexpr int point_weights() const { return points >= Points::iq3_xxs ? 4 : 8; }
  constexpr int strip_points() const { return strip_columns / point_weights(); }
  constexpr int point_high_bits() const {
    return points == Points::iq1     ? 3
           : points == Points::iq2_s ? 2
                                     : points == Points::iq2_xs || points == Points::iq3_s;
  }
  constexpr int group_scale_bits() const { return points == Points::iq1 ? 3 : 4; }
  constexpr int group_scales_at() const { return strip_points() * point_high_bits(); }
  constexpr int signs_at() const { return group_scales_at() + strip_groups() * group_scale_bits(); }
  constexpr int extra_bits() const { return signs_at() + (signs == Signs::octets ? 4 : signs == Signs::strip); }
  constexpr bool has_sign_word() const { return signs == Signs::each || signs == Signs::even; }
};

// The least scale counts as zero. The greatest, which the formats reserve for faults, is infinite.
constexpr float power_scale(uint32_t byte) {
  return __builtin_bit_cast(float, byte << 23);
}

// A small float's sign, exponent and fraction, moved to their places in a half, give its value over this.
constexpr float small_float_gain(Element element) {
  return element == Element::e4m3 ? 0x1p8F : element == Element::e3m2 ? 0x1p12F : 1;
}

// The one NaN of E4M3 comes out as 480, so formats turn it into a scale that is not finite.
constexpr float from_small_float(Element element, uint32_t code) {
  const uint16_t bits = element == Element::e4m3   ? (code & 0x80) << 8 | (code & 0x7F) << 7
                        : element == Element::e3m2 ? (code & 0x20) << 10 | (code & 0x1F) << 8
                        : element == Element::e5m2 ? code << 8
                                                   : code;
  return static_cast<float>(__builtin_bit_cast(_Float16, bits)) * small_float_gain(element);
}

#define OCHRE_SUPER(group_size, kind, of_groups) \
  .group = (group_size), .span = 256, .scale = Scale::kind, .terms = Terms::of_groups
#define OCHRE_LATTICE(group_size, values, fraction, set, kind)                                                        \
  OCHRE_SUPER(group_size, half, lattice), .table = Table::values, .fraction_bits = (fraction), .points = Points::set, \
      .signs = Signs::kind

// X(name, fields of Layout). The build and the back ends make one set of kernels from each line.
// clang-format off
#define OCHRE_LAYOUTS(X)                                                                                     \
  X(f32, .element = Element::f32, .bits = 32, .scale = Scale::none)                                          \
  X(f16, .element = Element::f16, .bits = 16, .scale = Scale::none)                                          \
  X(bf16, .element = Element::bf16, .bits = 16, .scale = Scale::none)                                        \
  X(int1_g64, .bits = 1, .step = 2, .zero = 1, .group = 64, .span = 64)                                      \
  X(int1_g128, .bits = 1, .step = 2, .zero = 1, .group = 128, .span = 128)                                   \
  X(int2_g64, .bits = 2, .zero = 1, .group = 64, .span = 64)                                                 \
  X(int2_g128, .bits = 2, .zero = 1, .group = 128, .span = 128)                                              \
  X(int4_g32, .bits = 4, .zero = 8)                                                                          \
  X(int5_g32, .bits = 5, .zero = 16)                                                                         \
  X(int8_g32, .bits = 8, .zero = 128)                                                                        \
  X(int4_min, .bits = 4, .scale = Scale::half_and_min)                                                       \
  X(int5_min, .bits = 5, .scale = Scale::half_and_min)                                                       \
  X(int2_super, .bits = 2, OCHRE_SUPER(16, half_and_min, nibbles))                                           \
  X(int3_super, .bits = 3, .zero = 4, OCHRE_SUPER(16, half, scales))                                         \
  X(int4_super, .bits = 4, OCHRE_SUPER(32, half_and_min, scale_and_min))                                     \
  X(int5_super, .bits = 5, OCHRE_SUPER(32, half_and_min, scale_and_min))                                     \
  X(int6_super, .bits = 6, .zero = 32, OCHRE_SUPER(16, half, scales))                                        \
  X(curve4_g32, .bits = 4, .table = Table::nonlinear)                                                        \
  X(curve4_super, .bits = 4, OCHRE_SUPER(32, half, scales), .table = Table::nonlinear)                       \
  X(fp4_g32, .bits = 4, .scale = Scale::power, .table = Table::e2m1, .fraction_bits = 1)                     \
  X(fp4_g16, .bits = 4, OCHRE_SUPER(16, real, small_floats), .table = Table::e2m1, .fraction_bits = 1)       \
  X(rocm2_g16, .bits = 2, OCHRE_SUPER(16, half, small_floats), .table = Table::rocm2, .fraction_bits = 1)    \
  X(rocm3_g16, .bits = 3, OCHRE_SUPER(16, real, small_floats), .table = Table::rocm3, .fraction_bits = 1)    \
  X(rocm4_g16, .bits = 4, OCHRE_SUPER(16, real, small_floats), .table = Table::rocm4, .fraction_bits = 1)    \
  X(rocm4_g32, .bits = 4, OCHRE_SUPER(32, real, small_floats), .table = Table::rocm4, .fraction_bits = 1)    \
  X(rocm_int4_g32, .bits = 4, .zero = 8, OCHRE_SUPER(32, real, small_floats), .fraction_bits = 1)            \
  X(rocm5_g16, .bits = 5, .zero = 16, OCHRE_SUPER(16, real, small_floats), .fraction_bits = 1)               \
  X(rocm6_g16, .bits = 6, .zero = 32, OCHRE_SUPER(16, real, small_floats), .fraction_bits = 1)               \
  X(rocm7_g16, .bits = 7, .zero = 64, OCHRE_SUPER(16, real, small_floats), .fraction_bits = 1)               \
  X(ternary_gains, .bits = 2, .group = 16, .span = 128, .scale = Scale::logarithmic, .terms = Terms::gains,  \
    .table = Table::ternary)                                                                                 \
  X(iq1_s, .bits = 1, OCHRE_LATTICE(32, iq1, 3, iq1, strip))                                                 \
  X(iq1_m, .bits = 1, OCHRE_LATTICE(16, iq1, 3, iq1, octets))                                                \
  X(iq2_xxs, .bits = 2, OCHRE_LATTICE(32, iq2, 3, iq2_xxs, even))                                            \
  X(iq2_xs, .bits = 2, OCHRE_LATTICE(16, iq2, 3, iq2_xs, even))                                              \
  X(iq2_s, .bits = 2, OCHRE_LATTICE(16, iq2, 3, iq2_s, each))                                                \
  X(iq3_xxs, .bits = 3, OCHRE_LATTICE(32, iq3_xxs, 2, iq3_xxs, even))                                        \
  X(iq3_s, .bits = 3, OCHRE_LATTICE(32, iq3_s, 0, iq3_s, each))                                              \
  X(e4m3_g32, .element = Element::e4m3, .bits = 8)                                                           \
  X(e4m3_row, .element = Element::e4m3, .bits = 8, .span = 256, .scale = Scale::real)                        \
  X(e5m2_g32, .element = Element::e5m2, .bits = 8)                                                           \
  X(e4m3_power, .element = Element::e4m3, .bits = 8, .scale = Scale::power)                                  \
  X(e3m2_power, .element = Element::e3m2, .bits = 6, .scale = Scale::power)                                  \
  X(e4m3_sparse, .element = Element::e4m3, .bits = 5, .is_sparse = true)                                     \
  X(f16_sparse, .element = Element::f16, .bits = 9, .scale = Scale::none, .is_sparse = true)
// clang-format on

#define OCHRE_LAYOUT_ID(name, ...) name,
enum class LayoutId : uint8_t { OCHRE_LAYOUTS(OCHRE_LAYOUT_ID) count };
#undef OCHRE_LAYOUT_ID

constexpr Layout layout_of(LayoutId id) {
#define OCHRE_LAYOUT_FIELDS(name, ...) \
  if (id == LayoutId::name) return {__VA_ARGS__};
  OCHRE_LAYOUTS(OCHRE_LAYOUT_FIELDS)
#undef OCHRE_LAYOUT_FIELDS
  __builtin_unreachable();
}

constexpr const char* layout_name(LayoutId id) {
#define OCHRE_LAYOUT_NAME(name, ...) #name,
  constexpr const char* names[] = {OCHRE_LAYOUTS(OCHRE_LAYOUT_NAME)};
#undef OCHRE_LAYOUT_NAME
  return names[static_cast<int>(id)];
}

// Turns a run-time layout into a compile-time one: calls `visitor.template operator()<id>()`.
template <int index = 0, class Visitor>
constexpr decltype(auto) with_layout(LayoutId id, Visitor&& visitor) {
  if constexpr (index + 1 < static_cast<int>(LayoutId::count)) {
    if (static_cast<int>(id) != index) return with_layout<index + 1>(id, visitor);
  }
  return visitor.template operator()<static_cast<LayoutId>(index)>();
}

}  // namespace ochre
