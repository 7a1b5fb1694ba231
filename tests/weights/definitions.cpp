#include "definitions.h"

#include <array>
#include <bit>
#include <cmath>
#include <map>

#include "weights/lattice_points.h"

namespace ochre::test {
namespace {

// One block, read a bit at a time.
struct Block {
  const uint8_t* bytes;

  // `width` bits, from bit `first` of the little-endian stream that starts at `byte`.
  int64_t bits(int byte, int first, int width) const {
    int64_t value = 0;
    for (int i = 0; i < width; ++i) value |= int64_t{bytes[byte + (first + i) / 8] >> (first + i) % 8 & 1} << i;
    return value;
  }
  int signed_byte(int byte) const { return bytes[byte] < 128 ? bytes[byte] : bytes[byte] - 256; }
  float real(int byte, int exponent_bits, int fraction_bits) const {
    const int exponent = bits(byte, fraction_bits, exponent_bits);
    const double fraction = std::ldexp(bits(byte, 0, fraction_bits), -fraction_bits);
    const int bias = (1 << (exponent_bits - 1)) - 1;
    double size = exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
    if (exponent == 2 * bias + 1) size = fraction == 0 ? INFINITY : NAN;
    return bits(byte, exponent_bits + fraction_bits, 1) != 0 ? -size : size;
  }
  float half(int byte) const { return real(byte, 5, 10); }
  float power(int byte) const {
    return bytes[byte] == 0 ? 0 : bytes[byte] == 255 ? INFINITY : std::ldexp(1.0F, bytes[byte] - 127);
  }
  // A float with no infinity and no NaN.
  float finite(int byte, int first, int exponent_bits, int fraction_bits) const {
    const int exponent = bits(byte, first + fraction_bits, exponent_bits);
    const double fraction = std::ldexp(bits(byte, first, fraction_bits), -fraction_bits);
    const double size = std::ldexp((exponent != 0) + fraction, std::max(exponent, 1) + 1 - (1 << (exponent_bits - 1)));
    return bits(byte, first + exponent_bits + fraction_bits, 1) != 0 ? -size : size;
  }
  float e4m3(int byte) const { return bits(byte, 0, 7) == 127 ? NAN : finite(byte, 0, 4, 3); }
  float rocm_scale(int byte) const { return bytes[byte] > 0x7E ? 0 : e4m3(byte) / 2; }
  // Of a stream of sign bits.
  int sign(int byte, int bit) const { return 1 - 2 * bits(byte, bit, 1); }
  // Of an octet with seven stored signs and an even number in all.
  int even_sign(int byte, int first, int i) const {
    return i < 7 ? sign(byte, first + i) : 1 - 2 * (std::popcount<uint64_t>(bits(byte, first, 7)) % 2);
  }
  // Of weight i among 32 in 16 bytes.
  int64_t nibble(int byte, int i) const { return bits(byte + i % 16, i / 16 * 4, 4); }
  // Of weight i among 256 in 64 bytes.
  int64_t pair(int byte, int i) const { return bits(byte + i / 128 * 32 + i % 32, i % 128 / 32 * 2, 2); }

  // Weight i of a block with runs of `run`, `run / 2` and `run / 8` bytes of base-3 digits.
  int digit(int run, int i) const {
    const auto of = [&](int start, int length, int j) {
      return 3 * (bytes[start + j % length] * static_cast<int>(std::pow(3, j / length)) % 256) / 256 - 1;
    };
    if (i < 5 * run) return of(0, run, i);
    return 2 * i < 15 * run ? of(run, run / 2, i - 5 * run) : of(3 * run / 2, run / 8, i - 15 * run / 2);
  }

  // Which of the 16 kept values weight i is, or -1.
  int kept(int places, int i) const {
    for (const int value : {i / 4 * 2 + 1, i / 4 * 2}) {
      if (bits(places, 2 * value, 2) == i % 4) return value;
    }
    return -1;
  }

  // Q4_K and Q5_K, given the byte at which the nibbles start and the weight's fifth bit.
  float super(int i, int nibbles, int64_t top) const {
    const int group = i / 32;
    const auto six_bits = [&](int byte, int shift) {
      return group < 4 ? bits(byte + group, 0, 6) : bits(8 + group, shift, 4) + 16 * bits(byte + group - 4, 6, 2);
    };
    const int64_t code = bits(nibbles + i / 64 * 32 + i % 32, group % 2 * 4, 4) + 16 * top;
    return half(0) * six_bits(4, 0) * code - half(2) * six_bits(8, 4);
  }
};

float two_bit(Block b, int i) {
  return b.half(0) * (b.bits(2, 2 * i, 2) - 1);
}

float one_bit(Block b, int i) {
  return b.half(0) * (2 * b.bits(2, i, 1) - 1);
}

// Sign and magnitude in `width` bits, where negative zero is the most negative integer. Two scales follow the codes.
template <int width>
float rocm_linear(Block b, int i) {
  const int64_t magnitude = b.bits(0, width * i, width - 1);
  const int sign = b.sign(0, width * i + width - 1);
  return b.rocm_scale(4 * width + i / 16) * sign * (sign < 0 && magnitude == 0 ? 1 << (width - 1) : magnitude);
}

float curve(int64_t code) {
  return std::array{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}[code];
}

float rocm4(int64_t code) {
  return (code < 8 ? 1 : -1) * std::array{0, 1, 2, 3, 4, 6, 8, 10}[code % 8];
}

// Weight i of a point. The sets start at 0, 2048, 2304, 2816, 3840 and 4096.
float iq1_point(int64_t index, int i) {
  return (lattice_points[index] >> i % 8 * 2 & 3) - 1;
}

float iq2_point(int64_t index, int i) {
  return std::array{8, 25, 43}.at(lattice_points[index] >> i % 8 * 2 & 3);
}

int iq3_code(int64_t index, int i) {
  return lattice_points[index] >> i % 4 * 3 & 7;
}

// A NaN among some E4M3 codes spoils their whole block.
float unless_nan(Block b, int first, int count, float weight) {
  for (int i = 0; i < count; ++i) {
    if (std::isnan(b.e4m3(first + i))) return NAN;
  }
  return weight;
}

const std::map<std::string_view, float (*)(Block, int)> definitions = {
    {"F32", [](Block b, int) { return b.real(0, 8, 23); }},
    {"F16", [](Block b, int) { return b.half(0); }},
    {"BF16", [](Block b, int) { return b.real(0, 8, 7); }},
    {"Q1_0", one_bit},
    {"PQ1_0", one_bit},
    {"Q2_0", two_bit},
    {"Q2_0_g128", two_bit},
    {"PQ2_0", two_bit},
    {"Q4_0", [](Block b, int i) { return b.half(0) * (b.bits(2 + i % 16, i / 16 * 4, 4) - 8); }},
    {"Q5_0",
     [](Block b, int i) { return b.half(0) * (b.bits(6 + i % 16, i / 16 * 4, 4) + 16 * b.bits(2, i, 1) - 16); }},
    {"Q8_0", [](Block b, int i) { return b.half(0) * b.signed_byte(2 + i); }},
    {"Q4_K", [](Block b, int i) { return b.super(i, 16, 0); }},
    {"Q5_K", [](Block b, int i) { return b.super(i, 48, b.bits(16 + i % 32, i / 32, 1)); }},
    {"MXFP4", [](Block b, int i) { return b.power(0) * b.finite(1 + i % 16, i / 16 * 4, 2, 1); }},
    {"MXFP4_OLLAMA", [](Block b, int i) { return b.power(0) * b.finite(1, 4 * i, 2, 1); }},
    {"Q6_K",
     [](Block b, int i) {
       const int64_t low = b.bits(i / 128 * 64 + i % 64, i % 128 / 64 * 4, 4);
       const int64_t high = b.bits(128 + i / 128 * 32 + i % 32, i % 128 / 32 * 2, 2);
       return b.half(208) * b.signed_byte(192 + i / 16) * (low + 16 * high - 32);
     }},
    {"Q4_1", [](Block b, int i) { return b.half(0) * b.nibble(4, i) + b.half(2); }},
    {"Q5_1", [](Block b, int i) { return b.half(0) * (b.nibble(8, i) + 16 * b.bits(4, i, 1)) + b.half(2); }},
    {"Q2_K",
     [](Block b, int i) {
       return b.half(80) * b.bits(i / 16, 0, 4) * b.pair(16, i) - b.half(82) * b.bits(i / 16, 4, 4);
     }},
    {"Q3_K",
     [](Block b, int i) {
       const int64_t scale = b.bits(96 + i / 16 % 8, i / 128 * 4, 4) + 16 * b.bits(104 + i / 16 % 4, i / 64 * 2, 2);
       return b.half(108) * (scale - 32) * (b.pair(32, i) + 4 * b.bits(i % 32, i / 32, 1) - 4);
     }},
    {"IQ4_NL", [](Block b, int i) { return b.half(0) * curve(b.nibble(2, i)); }},
    {"IQ4_XS",
     [](Block b, int i) {
       const int64_t scale = b.bits(4, i / 32 * 4, 4) + 16 * b.bits(2, i / 32 * 2, 2);
       return b.half(0) * (scale - 32) * curve(b.nibble(8 + i / 32 * 16, i % 32));
     }},
    {"IQ1_S",
     [](Block b, int i) {
       const int rest = 34 + i / 32 * 2;
       const float point = iq1_point(b.bytes[2 + i / 8] + 256 * b.bits(rest, i / 8 % 4 * 3, 3), i);
       return b.half(0) * (2 * b.bits(rest, 12, 3) + 1) * (point + 0.125F * b.sign(rest, 15));
     }},
    {"IQ1_M",
     [](Block b, int i) {
       const auto byte = [&](int at) -> uint8_t { return b.bits(at, 4, 4) + 16 * b.bits(at + 2, 4, 4); };
       const uint8_t half[] = {byte(49), byte(53)};
       const float point = iq1_point(b.bytes[i / 8] + 256 * b.bits(32, i / 8 * 4, 3), i);
       const int64_t scale = 2 * b.bits(48 + i / 64 * 2, i / 16 % 4 * 3, 3) + 1;
       return Block{half}.half(0) * scale * (point + 0.125F * b.sign(32, i / 8 * 4 + 3));
     }},
    {"IQ2_XXS",
     [](Block b, int i) {
       const int at = 2 + i / 32 * 8;
       const float point = iq2_point(2048 + b.bytes[at + i / 8 % 4], i) * b.even_sign(at + 4, i / 8 % 4 * 7, i % 8);
       return b.half(0) * (0.5F + b.bits(at + 4, 28, 4)) / 4 * point;
     }},
    {"IQ2_XS",
     [](Block b, int i) {
       const float point = iq2_point(2304 + b.bits(2, i / 8 * 16, 9), i) * b.even_sign(2, i / 8 * 16 + 9, i % 8);
       return b.half(0) * (0.5F + b.bits(66, i / 16 * 4, 4)) / 4 * point;
     }},
    {"IQ2_S",
     [](Block b, int i) {
       const float point = iq2_point(2816 + b.bytes[2 + i / 8] + 256 * b.bits(66, i / 8 * 2, 2), i) * b.sign(34, i);
       return b.half(0) * (0.5F + b.bits(74, i / 16 * 4, 4)) / 4 * point;
     }},
    {"IQ3_XXS",
     [](Block b, int i) {
       const int rest = 66 + i / 32 * 4;
       const int size = std::array{4, 12, 20, 28, 36, 44, 52, 62}[iq3_code(3840 + b.bytes[2 + i / 4], i)];
       return b.half(0) * (0.5F + b.bits(rest, 28, 4)) / 2 * size * b.even_sign(rest, i / 8 % 4 * 7, i % 8);
     }},
    {"IQ3_S",
     [](Block b, int i) {
       const int size = 2 * iq3_code(4096 + b.bytes[2 + i / 4] + 256 * b.bits(66, i / 4, 1), i) + 1;
       return b.half(0) * (2 * b.bits(106, i / 32 * 4, 4) + 1) * size * b.sign(74, i);
     }},
    {"TQ1_0", [](Block b, int i) { return b.half(52) * b.digit(32, i); }},
    {"TQ2_0", [](Block b, int i) { return b.half(64) * (b.pair(0, i) - 1); }},
    {"PTQ1_0", [](Block b, int i) { return b.half(26) * b.digit(16, i); }},
    {"PTQ1_G",
     [](Block b, int i) {
       const auto scale = static_cast<float>(std::exp2((b.bytes[28] - 128) / 24.0));
       return scale * std::array{0.62F, 0.86F, 1.12F, 1.48F}[b.bits(26, i / 16 * 2, 2)] * b.digit(16, i);
     }},
    {"F8_E4M3", [](Block b, int) { return b.e4m3(0); }},
    {"NVFP4",
     [](Block b, int i) {
       const float scale = std::abs(b.e4m3(i / 16));
       return std::isnan(scale) ? 0 : scale * b.finite(4 + i / 16 * 8 + i % 8, i / 8 % 2 * 4, 2, 1);
     }},
    {"F8E4M3", [](Block b, int i) { return unless_nan(b, 2, 32, b.half(0) * b.e4m3(2 + i)); }},
    {"F8E5M2", [](Block b, int i) { return b.half(0) * b.real(2 + i, 5, 2); }},
    {"MXFP8", [](Block b, int i) { return unless_nan(b, 1, 32, b.power(0) * b.e4m3(1 + i)); }},
    {"MXFP6", [](Block b, int i) { return b.power(0) * b.finite(1, 6 * i, 3, 2); }},
    {"IU4", [](Block b, int i) { return b.half(0) * (b.bits(2, 4 * i, 3) - 8 * b.bits(2, 4 * i + 3, 1)); }},
    {"2OF4_FP8",
     [](Block b, int i) {
       return unless_nan(b, 2, 16, b.half(0) * (b.kept(18, i) < 0 ? 0 : b.e4m3(2 + b.kept(18, i))));
     }},
    {"2OF4_F16", [](Block b, int i) { return b.kept(32, i) < 0 ? 0 : b.half(2 * b.kept(32, i)); }},
    {"Q4_0_ROCMFP4", [](Block b, int i) { return b.rocm_scale(16 + i / 16) * rocm4(b.nibble(0, i)); }},
    {"Q4_0_ROCMFP4_FAST", [](Block b, int i) { return b.rocm_scale(16) * rocm4(b.nibble(0, i)); }},
    {"Q3_0_ROCMFPX",
     [](Block b, int i) { return b.rocm_scale(12 + i / 16) * (1 << b.bits(0, 3 * i, 2) >> 1) * b.sign(0, 3 * i + 2); }},
    {"Q2_0_ROCMFPX",
     [](Block b, int i) { return b.rocm_scale(8 + i / 16) * std::array{-4, -1, 1, 4}[b.bits(0, 2 * i, 2)]; }},
    {"Q4_0_ROCMI4", [](Block b, int i) { return b.rocm_scale(16) * ((b.nibble(0, i) ^ 8) - 8); }},
    {"Q5_0_ROCMFPX", rocm_linear<5>},
    {"Q6_0_ROCMFPX", rocm_linear<6>},
    {"Q7_0_ROCMFPX", rocm_linear<7>},
    {"Q8_0_ROCMFPX", [](Block b, int i) { return b.rocm_scale(32) * b.signed_byte(i); }},
};

}  // namespace

float defined_weight(std::string_view format, const uint8_t* block, int index) {
  return definitions.at(format)({block}, index);
}

}  // namespace ochre::test
