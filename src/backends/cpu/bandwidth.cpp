#include <algorithm>
#include <atomic>

#include "backends/cpu/backend.h"
#include "backends/cpu/buffer.h"
#include "base/pages.h"
#include "base/stopwatch.h"

namespace ochre::cpu {

// One word of each line brings the whole line in, and leaves the core nothing to do but wait for memory.
double measure_bandwidth(ThreadPool& pool) {
  constexpr int passes = 3;
  constexpr int pieces = 512;
  constexpr uint64_t piece_words = (2 << 20) / sizeof(uint64_t);
  constexpr uint64_t line_words = cache_line / sizeof(uint64_t);
  constexpr uint64_t streams = 8;  // a core reads several faster than one
  constexpr uint64_t stream_words = piece_words / streams;
  const Pages pages(pieces * piece_words * sizeof(uint64_t), "measuring bandwidth");
  auto* words = pages.as<uint64_t>();
  pool.for_each(pieces, [&](int piece, int) { std::fill_n(words + piece * piece_words, piece_words, 1); });

  double best = 0;
  for (int pass = 0; pass < passes; ++pass) {
    std::atomic<uint64_t> lines = 0;
    const Stopwatch stopwatch;
    pool.for_each(pieces, [&](int piece, int) {
      const uint64_t* own = words + piece * piece_words;
      uint64_t sum = 0;
      for (uint64_t at = 0; at < stream_words; at += line_words) {
        for (uint64_t stream = 0; stream < streams; ++stream) sum += own[stream * stream_words + at];
      }
      lines += sum;
    });
    best = std::max(best, lines * cache_line / stopwatch.seconds());
  }
  return best;
}

}  // namespace ochre::cpu
