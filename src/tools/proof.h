#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/speculation.h"

namespace ochre {

struct CardUsage {
  gpu::Gpu gpu;
  double kernel_seconds = 0;
  uint64_t bytes_read = 0;  // of weights and cache in the card's own memory; zero for a prompt
};

// Of an answer's decoding, or of its prompt if it had none.
struct Usage {
  bool is_prompt = false;
  int tokens = 0;
  double seconds = 0;
  std::vector<CardUsage> cards;
};

// Follows one answer on sequence 0.
class UsageMeter {
 public:
  UsageMeter(const Engine& engine, const Speculation& speculation, size_t prompt_length);

  // Called before each batch.
  void count_batch();
  Usage usage(const Progress& progress) const;

 private:
  // By device, with those of any draft model.
  std::map<std::string, double> kernel_seconds() const;

  const Engine& engine_;
  const Speculation& speculation_;
  size_t prompt_length_;
  std::map<std::string, double> seconds_before_;
  std::vector<int> positions_;  // where each batch of decoding started
};

// Words the line that shows whether a GPU did the work. It measures each card's bandwidth when it first needs it.
class Proof {
 public:
  std::string describe(const Usage& usage);

 private:
  std::string share_of_bandwidth(const gpu::Gpu& gpu, double rate);

  std::map<std::string, double> bandwidths_;
};

}  // namespace ochre
