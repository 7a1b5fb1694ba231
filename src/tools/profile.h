#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/bench.h"

namespace ochre {

// The rate at which each device reads its memory, in bytes a second, measured when it is first asked for.
class Bandwidths {
 public:
  // Empty if the card has no room for the measurement.
  std::optional<double> of(const std::optional<gpu::Gpu>& gpu, ThreadPool& pool);

 private:
  std::map<std::string, std::optional<double>> rates_;
};

// The steps of one kind on one device. Amounts are for one token of the test.
struct KindShare {
  std::string device;
  std::string kind;
  int steps = 0;
  double seconds = 0;
  double operations = 0;            // two for each weight that a row meets
  std::optional<double> bytes;      // known when the test's are
  std::optional<double> bandwidth;  // of the memory that holds them
};

// Runs the test once more, timing its steps. The kinds come in the order that they first run.
std::vector<KindShare> profile(Engine& engine, const BenchTest& test, BenchOptions options, Bandwidths& bandwidths);

}  // namespace ochre
