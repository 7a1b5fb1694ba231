#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/vulkan_choice.h"

namespace ochre {

struct DeviceChoice {
  const gpu::Card*
      card;  // null if there is none. An unusable one stops a start, since no lesser card replaces it unasked
  std::string reason;
};

DeviceChoice default_choice(std::span<const gpu::Card> cards);

// `wanted` is a comma list of names ("ROCm0"), indexes into `cards`, or PCI addresses. The cards may be unusable.
std::vector<const gpu::Card*> named_cards(std::span<const gpu::Card> cards, const std::string& wanted);
// Whether `wanted` is empty or "auto".
bool leaves_choice(const std::string& wanted);
// Whether `wanted` has this very name, and not only the card's index or address.
bool names_device(const std::string& wanted, const gpu::Gpu& gpu);
std::string describe_lack(const vulkan::Listed& device);

// The named cards or the default one, with warnings logged. An unusable one is an Error. The result is empty only if
// the machine has no GPU and none was named.
std::vector<gpu::Gpu> choose_gpus(const std::string& wanted);

struct OfferedDevice {
  std::string name;  // for `EngineOptions::device`; empty if there is a problem
  std::string description;
  std::string target;
  std::string problem;
  uint64_t memory_bytes = 0;  // of a GPU
  uint64_t free_bytes = 0;
};
// The usable GPUs, the CPU, then the unusable GPUs.
std::vector<OfferedDevice> offered_devices();
// One line for each of those, and for the reference.
std::vector<std::string> list_devices();

}  // namespace ochre
