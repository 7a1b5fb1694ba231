#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace ochre::hub {

// Reports on stderr: a bar that redraws itself on a terminal, and elsewhere a line at the start and every few seconds.
class Progress {
 public:
  Progress(std::string label, uint64_t total_bytes, uint64_t done_bytes = 0);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void advance(uint64_t bytes);

 private:
  using Clock = std::chrono::steady_clock;

  void draw();

  std::string label_;
  uint64_t total_, first_, done_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point drawn_ = started_;
  bool hidden_;
  int columns_;  // of the terminal; 0 if there is none
};

}  // namespace ochre::hub
