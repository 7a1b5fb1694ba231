#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "backends/device/gpu.h"
#include "backends/gpu/geometry.h"
#include "base/thread_pool.h"
#include "plan/backend.h"
#include "plan/host_experts.h"

namespace ochre::gpu {

// The cards that the runtimes list. cards.h knows the others too, and what ails them.
struct Survey {
  std::vector<Gpu> gpus;
};

Survey survey();
// By the runtime's own count.
uint64_t free_memory(const Gpu& gpu);

Budget budget(const Gpu& gpu);

// The built-in launch geometry for a card.
Geometry default_geometry(const Gpu& gpu, Route route);
// Changes whenever the kernels that would run on a card do. Throws an Error that names the chip if there are none.
uint64_t code_fingerprint(const Gpu& gpu, Route route);

struct Options {
  Route route = Route::native;
  bool graphs = true;
  std::shared_ptr<Geometry> geometry;  // null: the default
  MakeHostExperts make_host_experts;   // needed if any of the plan's experts are `on_host`
};

std::unique_ptr<Backend> make_backend(const Gpu& gpu, const Plan& plan, const Capacity& capacity, ThreadPool& pool,
                                      const Options& options = {});

}  // namespace ochre::gpu
