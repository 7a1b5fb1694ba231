#pragma once

// Pieces that several formats share.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "base/numbers.h"
#include "weights/format.h"

namespace ochre {

inline uint16_t load_half(const uint8_t* at) {
  return at[0] | at[1] << 8;
}

inline uint32_t load_word(const uint8_t* at) {
  return load_half(at) | uint32_t{load_half(at + 2)} << 16;
}

// The low `bytes` of a scale or term entry.
template <int bytes>
void store(uint32_t entry, uint8_t* at) {
  std::memcpy(at, &entry, bytes);
}

inline void store_half(float value, uint8_t* at) {
  store<2>(to_half(value), at);
}

// Code i is bits `bits * i` onward of the little-endian stream. Eight codes are spread at a time, by halving.
template <int bits, int count>
void unpack_stream(const uint8_t* stream, uint8_t* codes) {
  const auto halve = [](uint64_t word, int count_in_half, uint64_t every) {
    const int width = count_in_half * bits;
    const uint64_t low = ((uint64_t{1} << width) - 1) * every;
    return (word & low) | (word >> width & low) << 8 * count_in_half;
  };
  for (int i = 0; i < count / 8; ++i) {
    uint64_t word = 0;
    std::memcpy(&word, stream + i * bits, bits);
    word = halve(halve(halve(word, 4, 1), 2, 0x0000000100000001), 1, 0x0001000100010001);
    std::memcpy(codes + 8 * i, &word, sizeof word);
  }
}

template <int bits, int count>
void pack_stream(const uint8_t* codes, uint8_t* stream) {
  const auto join = [](uint64_t word, int count_in_half, uint64_t every) {
    const int width = count_in_half * bits;
    const uint64_t low = ((uint64_t{1} << width) - 1) * every;
    return (word & low) | (word >> 8 * count_in_half & low) << width;
  };
  for (int i = 0; i < count / 8; ++i) {
    uint64_t word;
    std::memcpy(&word, codes + 8 * i, sizeof word);
    word = join(join(join(word, 1, 0x0001000100010001), 2, 0x0000000100000001), 4, 1);
    std::memcpy(stream + i * bits, &word, bits);
  }
}

// `count` bytes give their low nibbles, then their high ones.
template <int count>
void unpack_nibbles(const uint8_t* __restrict bytes, uint8_t* __restrict codes) {
  for (int i = 0; i < count; ++i) {
    codes[i] = bytes[i] & 15;
    codes[count + i] = bytes[i] >> 4;
  }
}

template <int count>
void pack_nibbles(const uint8_t* __restrict codes, uint8_t* __restrict bytes) {
  for (int i = 0; i < count; ++i) bytes[i] = (codes[i] & 15) | codes[count + i] << 4;
}

// The 32 top bits, then 16 bytes of nibbles.
inline void unpack_five_bits(const uint8_t* bytes, uint8_t* codes) {
  uint8_t top[32];
  unpack_stream<1, 32>(bytes, top);
  unpack_nibbles<16>(bytes + 4, codes);
  for (int i = 0; i < 32; ++i) codes[i] |= top[i] << 4;
}

inline void pack_five_bits(const uint8_t* codes, uint8_t* bytes) {
  uint8_t top[32];
  for (int i = 0; i < 32; ++i) top[i] = codes[i] >> 4;
  pack_stream<1, 32>(top, bytes);
  pack_nibbles<16>(codes, bytes + 4);
}

// 256 codes in two runs of 32 bytes. Pair q of a run's byte i is its code 32q + i.
inline void unpack_pairs(const uint8_t* __restrict bytes, uint8_t* __restrict codes) {
  for (int strip = 0; strip < 8; ++strip) {
    for (int i = 0; i < 32; ++i) codes[32 * strip + i] = bytes[strip / 4 * 32 + i] >> strip % 4 * 2 & 3;
  }
}

// Takes two bits of each code, from bit `shift` up.
inline void pack_pairs(const uint8_t* __restrict codes, int shift, uint8_t* __restrict bytes) {
  std::fill_n(bytes, 64, 0);
  for (int strip = 0; strip < 8; ++strip) {
    for (int i = 0; i < 32; ++i) bytes[strip / 4 * 32 + i] |= (codes[32 * strip + i] >> shift & 3) << strip % 4 * 2;
  }
}

// Bit s of byte i becomes bit `shift` of code 32s + i.
inline void unpack_top_bits(const uint8_t* __restrict bytes, int shift, uint8_t* __restrict codes) {
  for (int strip = 0; strip < 8; ++strip) {
    for (int i = 0; i < 32; ++i) codes[32 * strip + i] |= (bytes[i] >> strip & 1) << shift;
  }
}

inline void pack_top_bits(const uint8_t* __restrict codes, int shift, uint8_t* __restrict bytes) {
  std::fill_n(bytes, 32, 0);
  for (int strip = 0; strip < 8; ++strip) {
    for (int i = 0; i < 32; ++i) bytes[i] |= (codes[32 * strip + i] >> shift & 1) << strip;
  }
}

// Each of `count` bytes is a fraction of 256 whose base-3 digit n is code `n * count` + its own place.
template <int count, int digits>
void unpack_digits(const uint8_t* __restrict bytes, uint8_t* __restrict codes) {
  for (int digit = 0, power = 1; digit < digits; ++digit, power *= 3) {
    for (int i = 0; i < count; ++i) codes[digit * count + i] = static_cast<uint8_t>(bytes[i] * power) * 3 >> 8;
  }
}

template <int count, int digits>
void pack_digits(const uint8_t* codes, uint8_t* bytes) {
  for (int i = 0; i < count; ++i) {
    int number = 0;
    for (int digit = 0; digit < 5; ++digit) number = 3 * number + (digit < digits ? codes[digit * count + i] : 0);
    bytes[i] = divide_up(256 * number, 243);
  }
}

// Kernels read E4M3's NaN as a number, so a block that has one gets a scale that is not finite.
template <int count>
bool has_e4m3_nan(const uint8_t* codes) {
  uint8_t largest = 0;
  for (int i = 0; i < count; ++i) largest = std::max<uint8_t>(largest, codes[i] & 0x7F);
  return largest == 0x7F;
}

constexpr uint16_t half_nan = 0x7E00;

// ROCmFPX's scales are unsigned E4M3, and any other byte stands for zero.
inline uint32_t rocm_scale(uint8_t byte) {
  return byte < 0x7F ? byte : 0;
}

// Four fields of seven bits, each the signs of an octet but for the last, as `LatticeFields::signs`.
inline uint32_t spread_sevens(uint32_t word) {
  return (word & 0x7F) | (word << 1 & 0x7F00) | (word << 2 & 0x7F0000) | (word << 3 & 0x7F000000);
}

// The first 16 bytes of a Q4_K or Q5_K block: two halves, then eight 6-bit scales and minimums in 12 bytes.
inline void unpack_super_scales(const uint8_t* block, const Fields& into) {
  std::memcpy(into.scales, block, 4);
  const uint8_t* packed = block + 4;
  for (int i = 0; i < 4; ++i) {
    into.terms[i] = (packed[i] & 63) | (packed[i + 4] & 63) << 8;
    into.terms[i + 4] =
        (packed[i + 8] & 15) | (packed[i] >> 6) << 4 | (packed[i + 8] >> 4) << 8 | (packed[i + 4] >> 6) << 12;
  }
}

inline void pack_super_scales(const Fields& from, uint8_t* block) {
  store<4>(from.scales[0], block);
  for (int i = 0; i < 4; ++i) {
    const uint32_t early = from.terms[i], late = from.terms[i + 4];
    block[4 + i] = (early & 63) | (late >> 4 & 3) << 6;
    block[8 + i] = early >> 8 | late >> 12 << 6;
    block[12 + i] = (late & 15) | (late >> 8 & 15) << 4;
  }
}

}  // namespace ochre
