#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "cli/card_json.h"
#include "cli/commands.h"
#include "engine/device_choice.h"
#include "engine/gpus.h"

namespace ochre::cli {
namespace {

using gpu::Card;

// Empty too if the card does not answer, which `doctor` explains.
std::optional<uint64_t> free_bytes(const Card& card) {
  try {
    const std::optional<gpu::Gpu>& gpu = card.gpu ? card.gpu : card.vulkan;
    return gpu ? std::optional(budget_of(*gpu).free) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string label(const Card& card) {
  if (const gpu::Gpu* way = way_to(card)) return way->name;
  if (card.gpu) return card.gpu->name;
  return card.pci_address.empty() ? card.description : card.pci_address;
}

std::vector<std::string> backends_of(const Card& card) {
  std::vector<std::string> names;
  if (card.is_usable()) names.emplace_back(gpu::runtime_name(card.vendor));
  if (card.vulkan) names.emplace_back("Vulkan");
  return names;
}

std::string backends_text(const Card& card) {
  std::string text;
  for (const std::string& name : backends_of(card)) text += (text.empty() ? "" : ", ") + name;
  return text.empty() ? "none" : text;
}

void print_vulkan() {
  for (const vulkan::Listed& device : vulkan_devices().devices) {
    const gpu::Gpu& gpu = device.gpu;
    if (!device.lack.empty()) {
      print("{}\n", describe_lack(device));
    } else {
      print("{}: {}{}{}, target {}\n", gpu.name, gpu.description, gpu.pci_address.empty() ? "" : " at ",
            gpu.pci_address, gpu.target);
    }
  }
}

Json vulkan_json() {
  Json devices = Json::array();
  for (const auto& [gpu, lack] : vulkan_devices().devices) {
    devices.push_back({{"name", gpu.name},
                       {"description", gpu.description},
                       {"target", or_null(gpu.target)},
                       {"pci_address", or_null(gpu.pci_address)},
                       {"is_software", gpu.is_software},
                       {"lacks", or_null(lack)}});
  }
  return devices;
}

void print_table(const std::vector<Card>& cards) {
  const auto known = [](const std::string& text) { return text.empty() ? "unknown" : text; };
  std::vector<std::vector<std::string>> rows = {
      {"index", "name", "target", "PCI address", "memory", "free", "kind", "back ends", "card"}};
  for (const Card& card : cards) {
    const std::optional<uint64_t> free = free_bytes(card);
    const std::optional<gpu::Gpu>& named = card.gpu ? card.gpu : card.vulkan;
    rows.push_back({card.gpu ? std::to_string(&card - cards.data()) : "-", named ? named->name : "-",
                    known(card.target), known(card.pci_address),
                    known(card.memory_bytes > 0 ? byte_count(card.memory_bytes) : ""),
                    known(free ? byte_count(*free) : ""),
                    known(card.integrated ? (*card.integrated ? "integrated" : "discrete") : ""), backends_text(card),
                    card.description});
  }
  for (const std::vector<std::string>& row : rows) {
    for (size_t column = 0; column + 1 < row.size(); ++column) {
      size_t width = 0;
      for (const std::vector<std::string>& other : rows) width = std::max(width, other[column].size());
      print("{:<{}}  ", row[column], width);
    }
    print("{}\n", row.back());
  }
  print("\n");
}

void print_text(const std::vector<Card>& cards, const DeviceChoice& choice) {
  if (!cards.empty()) print_table(cards);
  print_vulkan();
  if (choice.card == nullptr) return print("Default: the CPU, since {}.\n", choice.reason);
  for (const Card& card : cards) {
    if (!card.memory_advice.empty()) print("{}: {}\n", label(card), card.memory_advice);
    if (way_to(card) == nullptr) print("{} is unusable: {}\n", label(card), card.findings.back().describe());
    if (const std::string why = why_vulkan(card); !why.empty())
      print("{} takes its card, since {}.\n", label(card), why);
  }
  if (way_to(*choice.card) != nullptr) return print("Default: {}, since {}.\n", label(*choice.card), choice.reason);
  print("Default: {} once it works, since {}. Until then a start needs --device; see `ochre doctor`.\n",
        label(*choice.card), choice.reason);
}

Json to_json(const std::vector<Card>& cards, const DeviceChoice& choice) {
  Json devices = Json::array();
  for (const Card& card : cards) {
    const std::optional<uint64_t> free = free_bytes(card);
    Json device = {{"index", card.gpu ? Json(&card - cards.data()) : Json()}};
    device.update(identify(card));
    device["memory_bytes"] = card.memory_bytes > 0 ? Json(card.memory_bytes) : Json();
    device["free_bytes"] = or_null(free);
    device["memory_advice"] = or_null(card.memory_advice);
    device["compute_units"] = card.compute_units > 0 ? Json(card.compute_units) : Json();
    device["integrated"] = or_null(card.integrated);
    device["backends"] = backends_of(card);
    device["default"] = &card == choice.card;
    device["problem"] =
        card.is_usable() ? Json() : explain(gpu::card_checks[card.findings.size() - 1], card.findings.back());
    device["warnings"] = card.warnings();
    devices.push_back(device);
  }
  Json chosen = "CPU";
  if (choice.card != nullptr) chosen = way_to(*choice.card) != nullptr ? Json(label(*choice.card)) : Json();
  return {
      {"version", 1}, {"chosen", chosen}, {"reason", choice.reason}, {"devices", devices}, {"vulkan", vulkan_json()}};
}

}  // namespace

void devices_command(Arguments arguments) {
  bool json = false;
  Flags flags("devices [--json]",
              "Lists every AMD and NVIDIA GPU, usable or not, and says which one a model would take.");
  flags.add_switch("--json", "Print JSON", json);
  flags.parse(arguments);

  const std::vector<Card> cards = find_cards(true);
  for (const Card& card : cards) {
    for (const std::string& warning : card.warnings()) log("warning: {}", warning);
  }
  const DeviceChoice choice = default_choice(cards);
  json ? print_json(to_json(cards, choice)) : print_text(cards, choice);
}

}  // namespace ochre::cli
