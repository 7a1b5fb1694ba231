#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/gpu/backend.h"
#include "base/thread_pool.h"
#include "engine/cache.h"
#include "engine/rooms.h"
#include "models/model.h"
#include "plan/backend.h"

namespace ochre {

// A run of the model's steps on one device.
struct Stage {
  std::string device;       // "CPU", "reference", "ROCm0", "CUDA0"
  std::string description;  // the product's name
  bool is_gpu = false;
  std::optional<gpu::Gpu> gpu;
  int first_layer = 0;  // the output layer counts as the last
  int end_layer = 0;
  uint64_t host_expert_bytes = 0;  // of a GPU's stage, and no part of its footprint
  uint64_t estimated_bytes = 0;    // on the card
  uint64_t free_before = 0;        // the driver's count, before the model loaded
  std::unique_ptr<Plan> plan;
  std::unique_ptr<Backend> backend;
  Output output;  // of the last batch; kept so that its memory is reused

  bool is_real_gpu() const { return is_gpu && !(gpu && gpu->is_software); }
};

// What users are told of a stage, on this host or another.
struct StageReport {
  std::string device;
  std::string description;
  std::string target;
  bool is_gpu = false;
  bool is_real_gpu = false;
  int layers = 0;
  Footprint footprint;
  uint64_t host_expert_bytes = 0;
  int rank = 0;  // of another host's

  std::string name() const { return rank == 0 ? device : std::format("rank {} {}", rank, device); }
};

struct Placement {
  std::vector<StageReport> remote;  // on other hosts, which run first
  std::vector<Stage> stages;        // in the order that they run
  CacheShape cache;
  int gpu_layers = 0;
  int host_expert_layers = 0;
  std::string cpu_target;     // the instruction set of any experts on the host
  std::string split;          // in words
  bool found_no_gpu = false;  // the CPU runs because the machine has no GPU, not by request

  // Takes a batch through this host's stages, and returns the last one's output. There is a profile for each, or none.
  Output& run(Batch batch, std::span<Profile> profiles);
  void copy_page(int from, int to, bool in_window);

  std::vector<StageReport> reports() const;
  // The line that every start prints: devices, targets, bytes on the GPU and on the host, and the split.
  std::string summary() const;
  // For each card, the estimate beside the fall in the driver's count of free memory.
  void log_memory(std::string_view moment) const;
};

// The description of the host's stage.
std::string describe_threads(int count);
// The CPU's kernels, or the reference if the options name it.
std::unique_ptr<Backend> make_host_backend(const EngineOptions& options, const Plan& plan, const Capacity& capacity,
                                           ThreadPool& pool);

// Loads a fit's portions. The layers on the GPU are left for the caller to count and describe.
Placement load(const Model& model, Fit fit, const Cards& cards, const EngineOptions& options, ThreadPool& pool);
// Chooses devices, fits the model to them and loads it. What cannot fit is an Error, before any weight is read.
Placement place(const Model& model, const EngineOptions& options, ThreadPool& pool);

}  // namespace ochre
