#include "engine/vulkan_choice.h"

#include <cstdlib>

#include "base/error.h"
#include "engine/first_use.h"
#include "system/fields.h"

namespace ochre {
namespace {

constexpr std::string_view file_title = "ochre-backend 1";

Path choice_path(const gpu::Gpu& own) {
  return tuning_path(own, "backend");
}

bool is_faster_on_vulkan(const gpu::Gpu& own) {
  const Path path = choice_path(own);
  if (!is_there(path)) return false;
  const std::vector<std::string> lines = read_lines(path);
  if (lines.size() != 2 || lines[0] != file_title || (lines[1] != "vulkan" && lines[1] != "own"))
    throw Error("{}: is not a choice of version 1; delete it, and run `ochre tune` again", path.string());
  return lines[1] == "vulkan";
}

// A card that is hidden from its runtime is hidden on purpose.
bool wants_vulkan(const gpu::Card& card) {
  return card.gpu && card.is_usable() ? is_faster_on_vulkan(*card.gpu) : !card.is_withheld();
}

}  // namespace

vulkan::Survey vulkan_devices() {
  if (system_root() != "/" && std::getenv("OCHRE_VULKAN_LIBRARY") == nullptr) return {{}, "Vulkan was not tried"};
  return vulkan::survey();
}

// A Radeon may have two drivers, and Mesa's is the one that is kept up.
std::optional<gpu::Gpu> vulkan_twin(const std::string& pci_address) {
  std::optional<gpu::Gpu> found;
  for (const vulkan::Listed& device : vulkan_devices().devices) {
    const bool matches = !pci_address.empty() && device.gpu.pci_address == pci_address && device.lack.empty();
    if (matches && !device.gpu.is_software && (!found || device.gpu.target.starts_with("radv"))) found = device.gpu;
  }
  return found;
}

std::vector<gpu::Card> find_cards(bool is_thorough) {
  std::vector<gpu::Card> cards = gpu::cards();
  for (gpu::Card& card : cards) {
    if (is_thorough || wants_vulkan(card)) card.vulkan = vulkan_twin(card.pci_address);
    if (!card.vulkan) continue;
    if (card.memory_bytes == 0) card.memory_bytes = card.vulkan->memory_bytes;
    if (!card.integrated) card.integrated = card.vulkan->integrated;
  }
  return cards;
}

std::string why_vulkan(const gpu::Card& card) {
  if (!card.vulkan || !wants_vulkan(card)) return "";
  const char* runtime = gpu::runtime_name(card.vendor);
  if (card.is_usable()) return std::format("`ochre tune` found it faster than {}", runtime);
  return std::format("{} cannot use the card: {}", runtime, card.findings.back().detail);
}

std::string why_not_vulkan(const gpu::Card& card) {
  const vulkan::Survey found = vulkan_devices();
  for (const vulkan::Listed& device : found.devices) {
    if (device.gpu.pci_address == card.pci_address && !device.lack.empty()) return "its driver lacks " + device.lack;
  }
  return found.fault.empty() ? "no driver lists it" : found.fault;
}

const gpu::Gpu* way_to(const gpu::Card& card) {
  if (card.vulkan && wants_vulkan(card)) return &*card.vulkan;
  return card.gpu && card.is_usable() ? &*card.gpu : nullptr;
}

Path remember_faster(const gpu::Gpu& own, bool is_vulkan) {
  Path path = choice_path(own);
  std::filesystem::create_directories(path.parent_path());
  write_file(path, std::format("{}\n{}\n", file_title, is_vulkan ? "vulkan" : "own"));
  return path;
}

}  // namespace ochre
