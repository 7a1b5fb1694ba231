#pragma once

#include <chrono>
#include <cstdint>
#include <thread>

namespace ochre {

// For as long as it lives, logs at intervals how much of the weights has been read. A quick load logs nothing.
class LoadProgress {
 public:
  explicit LoadProgress(uint64_t bytes, std::chrono::milliseconds interval = std::chrono::seconds(5));

 private:
  std::jthread thread_;
};

}  // namespace ochre
