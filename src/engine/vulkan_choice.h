#pragma once

// When a card runs through Vulkan in place of its maker's runtime.
#include <optional>
#include <string>
#include <vector>

#include "backends/gpu/cards.h"
#include "backends/vulkan/backend.h"

namespace ochre {

// Empty on a machine that tests describe, unless they name a loader too.
vulkan::Survey vulkan_devices();
// The card at this address as Vulkan presents it, if it can run ochre.
std::optional<gpu::Gpu> vulkan_twin(const std::string& pci_address);

// Every card. Starting Vulkan takes time, so unless `is_thorough`, only those that would run through it get `vulkan`.
std::vector<gpu::Card> find_cards(bool is_thorough = false);

// Why the card runs through Vulkan. Empty if it does not.
std::string why_vulkan(const gpu::Card& card);
// For a card that Vulkan does not offer.
std::string why_not_vulkan(const gpu::Card& card);
// What a model on this card runs through. Null if nothing works.
const gpu::Gpu* way_to(const gpu::Card& card);

// For `ochre tune`. `own` is the card under HIP or CUDA. Returns the file.
Path remember_faster(const gpu::Gpu& own, bool is_vulkan);

}  // namespace ochre
