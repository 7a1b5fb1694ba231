#pragma once

#include <string>
#include <vector>

#include "backends/device/gpu.h"
#include "backends/vulkan/api.h"
#include "backends/vulkan/kernels.h"

namespace ochre::vulkan {

// A physical device, and what it offers.
struct Adapter {
  VkPhysicalDevice handle;
  gpu::Gpu gpu;
  std::string lack;  // why it cannot run ochre; empty if it can
  std::string driver;
  VkPhysicalDeviceProperties properties;
  VkPhysicalDeviceMemoryProperties memory;
  uint32_t heap;  // that holds the weights
  uint32_t queue_family;
  uint32_t timer_bits;
  uint64_t largest_allocation;
  uint64_t slack_bytes;  // after each
  bool has_budget;
  Features features;

  Features features_on(gpu::Route route) const;
  // "radv, subgroups of 32, integer dot, cooperative matrices"
  std::string target_on(gpu::Route route) const;
};

// GPUs come before software devices. Throws an Error if Vulkan does not start.
const std::vector<Adapter>& adapters();

}  // namespace ochre::vulkan
