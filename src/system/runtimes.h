#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "system/gpus.h"

// What the GPU runtimes need to know of the system.
namespace ochre::system {

// Where to look for the HIP runtime, best first.
std::vector<std::string> hip_libraries();
extern const char* const cuda_library;
extern const char* const vulkan_library;

// A command that shows what the vendor's driver has logged.
std::string driver_log_command(Vendor vendor);

// How much more of a card's memory Windows lets this process keep resident. Empty on Linux, which sets no budget.
std::optional<uint64_t> memory_allowance(const std::string& pci_address);
// Of the card that Windows knows by this identifier. Empty if there is none.
std::string pci_address_of_luid(std::span<const uint8_t, 8> luid);

}  // namespace ochre::system
