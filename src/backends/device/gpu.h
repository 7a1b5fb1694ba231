#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace ochre::gpu {

struct Driver;

enum class Route : uint8_t {
  native,    // the family's own instructions
  portable,  // no matrix instructions, and no DPP; in Vulkan, the plain shaders
  // Experiments, each of which replaces one kernel of the native route. See `gpu/experiments.h`.
  w4a4,
  int8_prefill,
  dot2_f16,
};

constexpr std::array route_names = {"native", "portable", "w4a4", "int8-prefill", "dot2-f16"};

constexpr const char* route_name(Route route) {
  return route_names[static_cast<int>(route)];
}

constexpr bool is_experiment(Route route) {
  return route > Route::portable;
}

// Whose code objects it runs.
constexpr Route code_route(Route route) {
  return is_experiment(route) ? Route::native : route;
}

// A card, as one runtime presents it.
struct Gpu {
  const Driver* driver;  // of HIP or CUDA; null for Vulkan
  int ordinal;
  std::string name;         // "ROCm0", "CUDA0", "Vulkan0"
  std::string description;  // the product's name
  std::string target;       // "gfx1151", "sm_90", or a Vulkan driver and the features in use
  uint64_t memory_bytes;
  int driver_version;
  std::string pci_address;  // "0000:03:00.0"
  bool integrated;
  bool is_software = false;  // it only imitates a GPU, on the CPU

  bool is_vulkan() const { return driver == nullptr; }
};

// What a model may take. On an APU that comes from the one pool in use, and `advice` says how to raise it.
struct Budget {
  uint64_t free;
  uint64_t total;
  std::string advice;
};

}  // namespace ochre::gpu
