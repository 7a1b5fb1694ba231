#include "backends/gpu/bandwidth.h"

#include <algorithm>

#include "backends/gpu/kernels/patterns.h"
#include "backends/gpu/stream.h"
#include "base/error.h"
#include "base/log.h"

namespace ochre::gpu {
namespace {

constexpr uint64_t trial_bytes = 1 << 20;
constexpr uint64_t least_bytes = 256 << 20;  // twice the largest cache of a Radeon
constexpr uint64_t most_bytes = 1 << 30;
constexpr double slowest_card = 2e9;      // in the trial; only an emulated device is slower
constexpr double warming_seconds = 0.03;  // an idle card's memory clock takes a while to rise

// The best of at least two passes, which together take at least `seconds`.
double read_rate(const Gpu& gpu, uint64_t bytes, double seconds) {
  constexpr int most_passes = 200;
  Stream stream(gpu, Route::native);
  const size_t count = bytes / sizeof(uint32_t);
  const std::span<uint32_t> sums = stream.allocate_pinned<uint32_t>(count / summed_words);
  auto* words = stream.allocate<uint32_t>(count);
  const SumArguments arguments{words, stream.allocate<uint32_t>(sums.size())};
  const Pattern pattern{Pattern::counting};
  stream.launch("paint", "probe", static_cast<int>(count / painted_words / probe_runs), probe_threads,
                PatternArguments{words, 0, pattern});

  double best = INFINITY;
  for (int pass = 0; pass < 2 || (pass < most_passes && stream.timed_seconds() < seconds); ++pass) {
    const double before = stream.timed_seconds();
    stream.timed(
        [&] { stream.launch("sum", "probe", static_cast<int>(sums.size() / probe_runs), probe_threads, arguments); });
    stream.wait();
    best = std::min(best, stream.timed_seconds() - before);
  }

  stream.download(sums, arguments.sums);
  stream.wait();
  constexpr uint32_t ramp = Pattern::stride * (summed_words * (summed_words - 1) / 2);
  for (size_t run = 0; run < sums.size(); ++run) {
    if (sums[run] == summed_words * pattern.at(run * summed_words) + ramp) continue;
    throw DeviceError("{} read other values from its memory than it wrote; test it with `ochre stress`", gpu.name);
  }
  if (best <= 0) throw DeviceError("the timer of {} does not advance", gpu.name);
  return bytes / best;
}

}  // namespace

double measure_bandwidth(const Gpu& gpu) {
  const uint64_t available = free_memory(gpu);
  const uint64_t room = available / 4 * 3 / trial_bytes * trial_bytes;
  if (room > 0) {
    if (const double rate = read_rate(gpu, trial_bytes, 0); rate < slowest_card) return rate;
    if (room >= std::min(least_bytes, gpu.memory_bytes / 8))
      return read_rate(gpu, std::min(room, most_bytes), warming_seconds);
  }
  throw Error("{} has only {} free, too little to measure its bandwidth; `ochre monitor` shows what holds the rest",
              gpu.name, byte_count(available));
}

}  // namespace ochre::gpu
