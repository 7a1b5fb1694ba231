#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "backends/gpu/backend.h"
#include "system/readings.h"

namespace ochre {

struct StressOptions {
  double seconds = 60;
  double memory_share = 0.8;  // of what is free once the matrices are loaded
  int matrix_size = 4096;
  std::optional<double> most_celsius;  // for every sensor; empty: 5 below each one's critical value, or else 95
  gpu::Route route = gpu::Route::native;
};

struct StressProgress {
  double seconds = 0;
  uint64_t memory_bytes = 0;
  int patterns = 0;  // written and checked, on all of that memory
  int64_t products = 0;
  std::optional<double> operations_per_second;  // since the last report, while the products' kernels ran
  system::Readings readings;
};

enum class StressEnd : uint8_t { passed, wrong, too_hot, interrupted };

struct StressResult {
  StressEnd end = StressEnd::passed;
  std::string cause;  // of being wrong, or too hot
  StressProgress progress;
  std::optional<system::Temperature> hottest;
  std::optional<double> most_watts;
  std::optional<std::map<std::string_view, double>> throttled_seconds;  // by cause; empty if the card does not say
  std::optional<uint64_t> evicted_bytes;
};

struct StressListener {
  std::function<void(const StressProgress&)> report;  // at the start, and then about once a second
  std::function<bool()> cancelled;
};

// Paints memory, multiplies matrices and checks the memory, round after round. However short the time, a pass takes two
// rounds. It is an Error if the test cannot be set up as asked.
StressResult stress(const gpu::Gpu& gpu, const StressOptions& options, const StressListener& listener);

}  // namespace ochre
