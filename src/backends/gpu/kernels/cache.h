#pragma once

// The cache's layout. Heads are padded with zeros. Each (page, head) holds its keys and then its values, in the order
// that matrix tiles read. Quantised codes are stored unsigned, and their scales follow them.
//   keys    [octet of dimensions][key][8 dimensions]   scales [group][key]
//   values  [octet of keys][dimension][8 keys]         scales [octet of keys][group][8 keys]
// Codes of four bits share a byte with the next dimension's, so that no two keys write to one byte.
#include "backends/gpu/kernels/product.h"

namespace ochre::gpu {

DEVICE char* cached_head(const Attention& attention, int page, int kv_head) {
  return attention.cache + (int64_t{page} * attention.kv_heads + kv_head) * attention.page_bytes;
}

DEVICE void copy_words(const CopyArguments& arguments) {
  const int at = group_index() * common_threads + thread_index();
  if (at * copied_bytes >= arguments.bytes) return;
  reinterpret_cast<uint32_t*>(arguments.to)[at] = reinterpret_cast<const uint32_t*>(arguments.from)[at];
}

// NaN stays NaN.
DEVICE float within_half(float value) {
  return value > largest_half ? largest_half : value < -largest_half ? -largest_half : value;
}

// Eight bytes less `zero`.
DEVICE Octet byte_octet(uint32_t first, uint32_t second, int zero) {
  const HalfPair pairs[] = {biased_halves<0>(first), biased_halves<1>(first), biased_halves<0>(second),
                            biased_halves<1>(second)};
  return as<Octet>(pairs) - static_cast<Half>(1024 + zero);
}

// The keys, or the values, of one page and head.
struct CachedPlane {
  char* start;
  CacheType type;
  int size;

  template <class T>
  DEVICE T* codes() const {
    return reinterpret_cast<T*>(start);
  }
  template <class T>
  DEVICE T* scales() const {
    return reinterpret_cast<T*>(start + page_keys / 8 * size * code_bits(type));
  }

  template <int count, class Line>
  DEVICE void load_halves(Octet (&into)[count], Line line) const {
#pragma unroll
    for (int i = 0; i < count; ++i) into[i] = codes<Octet>()[line(i)];
  }

  struct Place {
    int index;  // in an array of halves or bytes
    int nibble_byte;
    int scale;
  };

  // 32 lanes call this. Each has every 32nd of a head's `count` elements.
  template <int share, class Placer>
  DEVICE void store_all(float (&values)[share], int count, Placer place) const {
    const int lane = fresh_lane();
    if (type == CacheType::f16) {
#pragma unroll
      for (int i = 0; i < share; ++i) {
        const int at = lane + 32 * i;
        if (at < count) codes<Half>()[place(at).index] = static_cast<Half>(within_half(values[i]));
      }
      return;
    }
    // The values move down their registers, so that one copy of the loop serves.
#pragma unroll 1
    for (int first = 0; first < count; first += cache_group) {
      store_group(values[0], place(first + lane));
#pragma unroll
      for (int i = 1; i < share; ++i) values[i - 1] = values[i];
    }
  }

  DEVICE void store_group(float value, Place place) const {
    const Half scale = group_scale(type, reduce_32(magnitude_rank(value), larger));
    const int code = group_code(type, value, scale);
    const uint32_t next = partner<0>(code + 8);
    if (thread_index() % 32 == 0) scales<Half>()[place.scale] = scale;
    if (type == CacheType::q8_0) codes<uint8_t>()[place.index] = code + 128;
    if (type == CacheType::q4_0 && thread_index() % 2 == 0)
      codes<uint8_t>()[place.nibble_byte] = (code + 8) | next << 4;
  }
};

struct CachedKeys : CachedPlane {
  DEVICE CachedKeys(const Attention& attention, char* head, int padded)
      : CachedPlane{head, attention.key_type, padded} {}

  template <int share>
  DEVICE void store(int key, float (&values)[share], int count) const {
    store_all(values, count, [&](unsigned at) {
      const int index = (at / 8 * page_keys + key) * 8 + at % 8;
      return Place{index, index / 2, static_cast<int>(at / cache_group) * page_keys + key};
    });
  }

  // Quantised keys only: two words of codes, then the scale. A key and its thread are both odd or both even.
  template <int count, class Line>
  DEVICE void fetch_codes(Piece (&into)[count], Line line) const {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const unsigned at = line(i);
      const Vector<uint32_t, 2> words = codes<Vector<uint32_t, 2>>()[type == CacheType::q4_0 ? at / 2 : at];
      into[i] = {words.x, words.y, scales<uint16_t>()[at / (4 * page_keys) * page_keys + at % page_keys], 0};
    }
  }

  DEVICE Octet widen(Piece fetched) const {
    constexpr uint32_t nibbles = 0x0F0F0F0F;
    const auto scale = as<Half>(static_cast<uint16_t>(fetched.z));
    if (type == CacheType::q8_0) return byte_octet(fetched.x, fetched.y, 128) * scale;
    const uint32_t word = thread_index() % 2 == 0 ? fetched.x : fetched.y;
    return byte_octet(word & nibbles, word >> 4 & nibbles, 8).s04152637 * scale;
  }

  // `line(i)` is octet * page_keys + key. The type is tested once, so that all the loads start together.
  template <int count, class Line>
  DEVICE void load_all(Octet (&into)[count], Line line) const {
    if (type == CacheType::f16) return load_halves(into, line);
    Piece fetched[count];
    fetch_codes(fetched, line);
#pragma unroll
    for (int i = 0; i < count; ++i) into[i] = widen(fetched[i]);
  }
};

struct CachedValues : CachedPlane {
  DEVICE CachedValues(const Attention& attention, char* head, int padded)
      : CachedPlane{head + attention.key_bytes, attention.value_type, padded} {}

  template <int share>
  DEVICE void store(int key, float (&values)[share], int count) const {
    store_all(values, count, [&](int at) {
      const int line = key / 8 * size + at;
      return Place{line * 8 + key % 8, line / 2 * 8 + key % 8, line / cache_group * 8 + key % 8};
    });
  }

  // Quantised values only. A line is one dimension of an octet of keys, and 32 lines share an octet of scales.
  DEVICE Piece fetch_codes(unsigned line) const {
    const auto words = codes<Vector<uint32_t, 2>>()[type == CacheType::q4_0 ? line / 2 : line];
    return {words.x, words.y, 0, 0};
  }

  DEVICE Octet widen(Piece fetched, unsigned line, Octet group_scales) const {
    const bool is_byte = type == CacheType::q8_0;
    const int shift = is_byte ? 0 : line % 2 * 4;
    const uint32_t mask = is_byte ? ~0U : 0x0F0F0F0F;
    return byte_octet(fetched.x >> shift & mask, fetched.y >> shift & mask, is_byte ? 128 : 8) * group_scales;
  }

  template <int count, class Line>
  DEVICE void load_all(Octet (&into)[count], Line line) const {
    if (type == CacheType::f16) return load_halves(into, line);
#pragma unroll
    for (int i = 0; i < count; ++i)
      into[i] = widen(fetch_codes(line(i)), line(i), scales<Octet>()[line(i) / cache_group]);
  }
};

}  // namespace ochre::gpu
