#include "backends/gpu/survey.h"

#include <algorithm>
#include <array>

#include "backends/gpu/driver/library.h"
#include "base/error.h"
#include "system/chips.h"
#include "system/fields.h"
#include "system/memory_pools.h"
#include "system/runtimes.h"
#include "system/topology.h"

namespace ochre::gpu {
namespace {

Gpu describe(const Driver& driver, int ordinal, const Topology& topology) {
  Gpu gpu{&driver, ordinal, std::format("{}{}", driver.prefix, ordinal)};
  std::array<char, 256> name{};
  driver.check(driver.device_name(name.data(), name.size() - 1, ordinal), "name the device");
  gpu.description = without_controls(name.data());
  gpu.target = without_controls(driver.target(ordinal));
  size_t bytes = 0;
  driver.check(driver.device_memory(&bytes, ordinal), "measure the device");
  gpu.memory_bytes = bytes;
  driver.check(driver.version(&gpu.driver_version), "tell its version");
  std::array<char, 32> address{};
  if (driver.device_address(address.data(), address.size() - 1, ordinal) == 0)
    gpu.pci_address = to_pci_address(address.data()).value_or("");
  const ComputeNode* node = topology.find(gpu.pci_address);
  gpu.integrated = driver.is_integrated(ordinal) || is_integrated_chip(node != nullptr ? node->target : gpu.target);
  return gpu;
}

}  // namespace

Listing list_gpus(Vendor vendor) {
  Listing listing;
  try {
    const Driver& driver = vendor == Vendor::amd ? open_hip() : open_cuda();
    int count = 0;
    driver.check(driver.device_count(&count), "count its devices");
    if (count == 0) throw Error("{} finds no device", driver.library);
    const Topology topology = read_topology(system_root());
    for (int ordinal = 0; ordinal < count; ++ordinal) listing.gpus.push_back(describe(driver, ordinal, topology));
  } catch (const Error& error) {
    listing.fault = without_controls(error.what());
    listing.is_installed = dynamic_cast<const MissingLibrary*>(&error) == nullptr;
  }
  return listing;
}

Survey survey() {
  Survey found{list_gpus(Vendor::amd).gpus};
  for (const Gpu& gpu : list_gpus(Vendor::nvidia).gpus) found.gpus.push_back(gpu);
  return found;
}

uint64_t free_memory(const Gpu& gpu) {
  size_t free = 0;
  size_t total = 0;
  gpu.driver->activate(gpu.ordinal);
  gpu.driver->check(gpu.driver->memory_info(&free, &total), "measure free memory");
  return free;
}

Budget budget(const Gpu& gpu) {
  const uint64_t free = std::min(free_memory(gpu), system::memory_allowance(gpu.pci_address).value_or(UINT64_MAX));
  const auto shared =
      gpu.integrated ? shared_memory(system_root(), gpu.pci_address, free, gpu.memory_bytes) : std::nullopt;
  return shared ? Budget{shared->free, shared->total, shared->advice} : Budget{free, gpu.memory_bytes, ""};
}

}  // namespace ochre::gpu
