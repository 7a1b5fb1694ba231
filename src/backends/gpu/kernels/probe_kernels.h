#pragma once

// The entry points that measure and test a card's memory.
#include "backends/gpu/arch/arch.h"
#include "backends/gpu/kernels/patterns.h"

namespace ochre::gpu {

constexpr int turn_words = 32 * 4;

DEVICE uint32_t run_index() {
  return group_index() * probe_runs + thread_index() / 32;
}

DEVICE uint32_t first_word_of_lane(int run_words) {
  return run_index() * run_words + thread_index() % 32 * 4;
}

DEVICE void paint(const PatternArguments& arguments) {
  const uint32_t first = first_word_of_lane(painted_words);
  for (uint32_t word = first; word < first + painted_words; word += turn_words) {
    Piece piece;
#pragma unroll
    for (int i = 0; i < 4; ++i) piece[i] = arguments.pattern.at(arguments.first_word + word + i);
    *reinterpret_cast<Piece*>(arguments.words + word) = piece;
  }
}

DEVICE void check_paint(const PatternArguments& arguments) {
  constexpr uint32_t none = ~0U;
  constexpr int turns = 4;  // loads in flight
  const uint32_t first = first_word_of_lane(painted_words);
  PatternResult own{0, none, 0, arguments.stamp};
  for (uint32_t start = first; start < first + painted_words; start += turns * turn_words) {
    Piece pieces[turns];
#pragma unroll
    for (int turn = 0; turn < turns; ++turn)
      pieces[turn] = load_once(reinterpret_cast<const Piece*>(arguments.words + start + turn * turn_words));
#pragma unroll
    for (int i = 0; i < 4 * turns; ++i) {
      const uint32_t word = start + i / 4 * turn_words + i % 4;
      const uint32_t value = pieces[i / 4][i % 4];
      if (value == arguments.pattern.at(arguments.first_word + word) || own.wrong_words++ > 0) continue;
      own.word = word;
      own.value = value;
    }
  }
  own.wrong_words = reduce_32(own.wrong_words, plus);
  const uint32_t earliest = ~reduce_32(~own.word, larger);
  if (earliest == none ? thread_index() % 32 == 0 : earliest == own.word) arguments.findings[run_index()] = own;
}

DEVICE void sum_words(const SumArguments& arguments) {
  const uint32_t* words = arguments.words + first_word_of_lane(summed_words);
  Piece sums = 0;
#pragma unroll
  for (int word = 0; word < summed_words; word += turn_words)
    sums += load_once(reinterpret_cast<const Piece*>(words + word));
  const uint32_t sum = reduce_32(sums.x + sums.y + sums.z + sums.w, plus);
  if (thread_index() % 32 == 0) arguments.sums[run_index()] = sum;
}

}  // namespace ochre::gpu

#define OCHRE_PROBE_KERNELS()                               \
  KERNEL(paint_probe, PatternArguments, probe_threads, 1) { \
    paint(arguments);                                       \
  }                                                         \
  KERNEL(check_probe, PatternArguments, probe_threads, 1) { \
    check_paint(arguments);                                 \
  }                                                         \
  KERNEL(sum_probe, SumArguments, probe_threads, 1) {       \
    sum_words(arguments);                                   \
  }
