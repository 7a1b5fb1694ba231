#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "system/gpus.h"
#include "system/memory_pools.h"

namespace ochre::system {

// An AMD or NVIDIA card as DXGI describes it. One with no driver is not among them.
struct Adapter {
  PresentGpu place;
  std::array<uint8_t, 8> luid;
  std::string name;
  std::string driver_version;  // empty if unknown
  uint64_t dedicated_bytes;
  uint64_t shared_bytes;       // of the system's memory, that it may map
  std::optional<Pool> budget;  // what this process may keep on the card, and does
};

// In order of address, with the budgets of this moment. OCHRE_DXGI_LIBRARY stands for dxgi.dll and gdi32.dll.
std::vector<Adapter> adapters();
std::optional<Adapter> adapter_at(const std::string& pci_address);

}  // namespace ochre::system
