#include "backends/gpu/exercise.h"

#include <algorithm>

namespace ochre::gpu {

MemoryExercise::MemoryExercise(const Gpu& gpu, uint64_t bytes)
    : stream_(gpu, Route::native),
      findings_(stream_.allocate_pinned<PatternResult>(bytes / unit_bytes * probe_runs)),
      findings_on_card_(stream_.allocate<PatternResult>(findings_.size())) {
  constexpr uint64_t block_bytes = 256 << 20;  // one launch must stay far below the driver's time limit
  for (uint64_t taken = 0; taken < bytes; taken += block_bytes) {
    const size_t words = std::min(block_bytes, bytes - taken) / sizeof(uint32_t);
    blocks_.emplace_back(stream_.allocate<uint32_t>(words), words);
  }
}

void MemoryExercise::launch_on_all(std::string_view kernel) {
  stream_.activate();
  for (uint64_t first = 0; const std::span<uint32_t> block : blocks_) {
    stream_.launch(kernel, "probe", static_cast<int>(block.size_bytes() / unit_bytes), probe_threads,
                   PatternArguments{block.data(), first, pattern_, stamp_, findings_on_card_ + first / painted_words});
    first += block.size();
  }
}

void MemoryExercise::paint(uint32_t round) {
  constexpr Pattern::Kind kinds[] = {Pattern::noise, Pattern::counting, Pattern::lone_bit};
  pattern_ = {kinds[round / 2 % std::size(kinds)], (round / 2 + 1) * 0x85EBCA6B, round % 2 == 0 ? 0 : ~0U};
  launch_on_all("paint");
  stream_.wait();
}

std::optional<MemoryFault> MemoryExercise::check() {
  ++stamp_;
  launch_on_all("check");
  stream_.download(findings_, findings_on_card_);
  stream_.wait();
  std::optional<MemoryFault> fault;
  for (uint64_t run = 0; run < findings_.size(); ++run) {
    const PatternResult& finding = findings_[run];
    if (finding.stamp != stamp_) throw DeviceError("the card skipped part of the check of its memory");
    if (finding.wrong_words == 0) continue;
    const uint64_t word = run * painted_words + finding.word % painted_words;
    if (!fault) fault = {0, word * sizeof(uint32_t), finding.value, pattern_.at(word)};
    fault->wrong_words += finding.wrong_words;
  }
  return fault;
}

}  // namespace ochre::gpu
