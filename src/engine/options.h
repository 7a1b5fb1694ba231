#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/gpu/backend.h"
#include "base/thread_pool.h"
#include "engine/pooling.h"
#include "models/model.h"

namespace ochre {

namespace hosts {
class Ring;
}

// The values of `gpu_layers` that are not counts, as llama.cpp numbers them.
constexpr int auto_layers = -1;
constexpr int all_layers = -2;

// Says which flags can be offered when a model does not fit.
enum class Purpose : uint8_t {
  text,         // -c sets the context
  measurement,  // the context follows from the work
  draft,        // a second model, beside the one that the flags describe
};

// What is left unset adapts to the cards' memory. What is set is obeyed or refused.
struct EngineOptions {
  std::string device;  // empty or "auto", "cpu" or "none", "reference", or GPUs such as "ROCm0" or "ROCm0,CUDA0"
  std::vector<double> tensor_split;  // each card's share of the layers; empty: by their free memory
  int main_gpu = -1;                 // an index into the named cards, or into the machine's if none is named
  bool spreads = true;               // otherwise the main card is the only one
  int gpu_layers = auto_layers;      // the last layers, the output layer included
  int host_expert_layers = -1;       // the first layers, whose experts stay in the host's memory; negative: unset
  bool fits_by_splitting = true;     // otherwise `auto_layers` means all
  bool requires_gpu = false;         // any weight on the host is an Error
  int context = 0;     // positions, shared by all sequences; zero: the least of the model's, 32,768 and what fits
  int sequences = 1;   // -1: a server's default, or as many of those as fit
  int batch_rows = 0;  // the most rows that a back end sees at once; zero: from 512 to 2,048, as memory allows
  int threads = 0;     // zero or less: every core
  bool graphs = true;  // replay recorded GPU launches
  gpu::Route route = gpu::Route::native;
  std::string cpu_target;  // the CPU's instruction set; empty: the fastest that it has
  bool checks_first_use = true;
  // These two cost memory only in a model with recurrent state or a window.
  int guesses = 0;      // decode rows of one call that can be taken back
  int checkpoints = 0;  // negative: as many as fit in 512 MiB, from 2 to 8, and one for each further sequence
  ModelOverrides overrides;
  std::optional<Pooling> pooling;    // replaces the file's `pooling_type`
  std::shared_ptr<ThreadPool> pool;  // another engine's, in place of `threads`; two pools would fight for the cores
  hosts::Ring* ring = nullptr;       // the hosts that share the layers, of which this is the leader
  Purpose purpose = Purpose::text;
  bool verbose = false;  // log each layer's device, and the driver's count of memory beside ours
};

}  // namespace ochre
