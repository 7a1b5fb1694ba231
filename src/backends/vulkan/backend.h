#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/device/gpu.h"
#include "plan/host_experts.h"

namespace ochre::vulkan {

struct Listed {
  gpu::Gpu gpu;
  std::string lack;  // why it cannot run ochre; empty if it can
};

struct Survey {
  std::vector<Listed> devices;  // GPUs come before software devices
  std::string fault;            // why there are none
};

// Runs nothing on any device.
Survey survey();

gpu::Budget budget(const gpu::Gpu& gpu);
// "Vulkan 1.4"
std::string version_text(const gpu::Gpu& gpu);
// Changes whenever a shader does.
uint64_t shader_fingerprint();

struct Options {
  gpu::Route route = gpu::Route::native;
  bool graphs = true;
  MakeHostExperts make_host_experts;  // needed if any of the plan's experts are `on_host`
};

std::unique_ptr<Backend> make_backend(const gpu::Gpu& gpu, const Plan& plan, const Capacity& capacity, ThreadPool& pool,
                                      const Options& options = {});

// Bytes a second that a shader reads from the device's memory, by its own timer. Wrong sums are a DeviceError.
double measure_bandwidth(const gpu::Gpu& gpu);

}  // namespace ochre::vulkan
