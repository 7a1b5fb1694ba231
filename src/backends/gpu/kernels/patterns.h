#pragma once

// What the probes of memory write and expect. The host includes this too.
#include <stdint.h>

namespace ochre::gpu {

constexpr int probe_threads = 256;
// A run is 32 lanes, which take 16 bytes each at a time from one stretch of memory.
constexpr int probe_runs = probe_threads / 32;
constexpr int summed_words = 1 << 10;   // by one run
constexpr int painted_words = 1 << 14;  // by one run, and checked likewise

struct Pattern {
  enum Kind : uint32_t {
    counting,  // any two words within 16 GiB differ, so a write that lands elsewhere shows
    noise,     // half of the data lines change with every word
    lone_bit,  // one line differs from all its neighbours
  };

  Kind kind = counting;
  uint32_t seed = 0;
  uint32_t inversion = 0;  // all ones, or zero

  static constexpr uint32_t stride = 0x9E3779B1;

  constexpr uint32_t at(uint64_t word) const {
    const uint32_t count = (static_cast<uint32_t>(word) + static_cast<uint32_t>(word >> 32)) * stride + seed;
    const uint32_t mixed = (count ^ count >> 15) * stride;
    return inversion ^ (kind == counting ? count : kind == noise ? mixed ^ mixed >> 13 : 1U << (count >> 27));
  }
};

// What one run saw. `word` counts from the start of the launch's memory.
struct PatternResult {
  uint32_t wrong_words;
  uint32_t word;  // the first wrong one
  uint32_t value;
  uint32_t stamp;  // shows that this launch wrote the record
};

struct PatternArguments {
  uint32_t* words;
  uint64_t first_word;  // of the pattern
  Pattern pattern;
  uint32_t stamp;
  PatternResult* findings;
};

struct SumArguments {
  const uint32_t* words;
  uint32_t* sums;  // one for each run
};

}  // namespace ochre::gpu
