#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/gpu/kernels/patterns.h"
#include "backends/gpu/stream.h"

namespace ochre::gpu {

struct MemoryFault {
  uint64_t wrong_words;
  uint64_t offset;  // of the first, in bytes from the start of the tested memory
  uint32_t found;
  uint32_t expected;
};

// Memory of a card, on which the card writes and checks patterns.
class MemoryExercise {
 public:
  static constexpr uint64_t unit_bytes = sizeof(uint32_t) * painted_words * probe_runs;

  // Takes `bytes`, which is a multiple of `unit_bytes`, and a 4,096th more.
  MemoryExercise(const Gpu& gpu, uint64_t bytes);

  // Each odd round inverts the one before it, so two rounds try every bit both ways.
  void paint(uint32_t round);
  // Against what was painted last.
  std::optional<MemoryFault> check();

 private:
  void launch_on_all(std::string_view kernel);

  Stream stream_;
  std::vector<std::span<uint32_t>> blocks_;  // on the card
  std::span<PatternResult> findings_;
  PatternResult* findings_on_card_;
  Pattern pattern_;
  uint32_t stamp_ = 0;
};

}  // namespace ochre::gpu
