#pragma once

#include <functional>
#include <string>

#include "engine/engine.h"

namespace ochre {

struct TunedShape {
  gpu::ProductShape shape;
  gpu::ProductGeometry before;
  gpu::ProductGeometry after;
};

// Seconds for a whole decode step.
struct TunedTime {
  int rows;
  double before;
  double after;
};

// Seconds for a decode step of one row, on a card that both its own runtime and Vulkan can use.
struct Race {
  gpu::Gpu own;
  gpu::Gpu vulkan;
  double own_seconds;
  double vulkan_seconds;
  Path path;

  const gpu::Gpu& winner() const { return vulkan_seconds < own_seconds ? vulkan : own; }
};

struct Tuning {
  std::vector<TunedTime> times;
  Path path;
  std::optional<Race> race;
};

// Tries each launch geometry for each of a model's products, timing whole decode steps so that the caches behave as in
// use, and stores the winners. A candidate that changed a bit of the logits would be an Error. Then it times
// Vulkan on the same card, and stores which back end is faster.
Tuning tune(const gguf::File& file, const EngineOptions& options, int repetitions,
            const std::function<void(const TunedShape&)>& report);

}  // namespace ochre
