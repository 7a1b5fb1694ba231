#include "engine/device_choice.h"

#include <algorithm>
#include <cctype>
#include <mutex>
#include <set>
#include <tuple>

#include "backends/cpu/backend.h"
#include "base/error.h"
#include "base/log.h"
#include "base/numbers.h"
#include "engine/gpus.h"
#include "engine/vulkan_choice.h"
#include "system/fields.h"

namespace ochre {
namespace {

using gpu::Card;

bool same_word(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

// Cards of one nominal size differ by what their firmware keeps.
uint64_t nominal_gibibytes(const Card& card) {
  return divide_up(card.memory_bytes, uint64_t{1} << 30);
}

auto rank(const Card& card) {
  return std::tuple(!card.is_withheld(), card.integrated != true, way_to(card) != nullptr, nominal_gibibytes(card),
                    card.compute_units, card.memory_bytes);
}

std::string why_it_beats(const Card& best, const Card& next) {
  if (next.is_withheld()) return "the others are kept from this process";
  if (best.integrated != next.integrated && next.integrated == true)
    return best.integrated ? "it is the only discrete card" : "the others are integrated";
  if ((way_to(best) != nullptr) != (way_to(next) != nullptr)) return "the others of its kind are unusable";
  if (rank(best) == rank(next)) return "it is the first of equal cards";
  if (nominal_gibibytes(best) == nominal_gibibytes(next) && best.compute_units > next.compute_units)
    return "it has the most compute units of those with the most memory";
  return best.integrated == true ? "it has the most memory" : "it is the discrete card with the most memory";
}

bool is_named(const Card& card, size_t index, const std::string& word) {
  if (to_pci_address(word) == card.pci_address) return true;
  if (card.vulkan && same_word(word, card.vulkan->name)) return true;
  return card.gpu && (same_word(word, card.gpu->name) || whole_number(word) == index);
}

[[noreturn]] void refuse_name(std::span<const Card> cards, const std::string& word) {
  std::string names;
  std::string problems;
  for (const Card& card : cards) {
    if (card.gpu) names += card.gpu->name + ", ";
    if (!card.gpu && way_to(card) == nullptr) problems += (problems.empty() ? ". Note that " : "; ") + card.problem();
  }
  const vulkan::Survey found = vulkan_devices();
  for (const vulkan::Listed& device : found.devices) {
    if (same_word(word, device.gpu.name))
      throw Error("{} ({}) is not an AMD or NVIDIA card; check it with `ochre verify --device {}`", device.gpu.name,
                  device.gpu.description, device.gpu.name);
    names += device.gpu.name + ", ";
  }
  if (same_word(word.substr(0, 6), "vulkan") && !found.fault.empty())
    problems = std::format(". Note that {}; install the loader and the card's Vulkan driver", found.fault);
  throw Error("there is no device '{}'; choose from {}cpu, reference{}", word, names, problems);
}

// A process may start several engines.
void log_once(const std::string& text) {
  static std::mutex mutex;
  static std::set<std::string> given;
  const std::scoped_lock lock(mutex);
  if (given.insert(text).second) log_line(text);
}

std::vector<std::string> words_of(const std::string& wanted) {
  std::vector<std::string> words = items_of(wanted);
  for (std::string& word : words) std::erase(word, ' ');
  return words;
}

std::optional<gpu::Gpu> named_vulkan_device(const std::string& word) {
  if (!same_word(word.substr(0, 6), "vulkan")) return std::nullopt;
  for (const vulkan::Listed& device : vulkan_devices().devices) {
    if (!same_word(word, device.gpu.name)) continue;
    if (!device.lack.empty()) throw Error("{}", describe_lack(device));
    return device.gpu;
  }
  return std::nullopt;
}

// `word` is how the card was named, if it was.
gpu::Gpu take(const Card& card, std::span<const Card> cards, const std::string& word) {
  const bool is_bound = card.gpu && same_word(word, card.gpu->name);
  const gpu::Gpu* way = !is_bound ? way_to(card) : card.is_usable() ? &*card.gpu : nullptr;
  if (way != nullptr && way->is_vulkan()) {
    log_once(std::format("taking {}, since {}", way->name, why_vulkan(card)));
    return *way;
  }
  for (const std::string& warning : card.warnings()) log_once("warning: " + warning);
  if (way != nullptr) return *way;
  std::string others;
  for (const Card& other : cards) others += way_to(other) != nullptr ? way_to(other)->name + " or " : "";
  const std::string note =
      is_bound || card.is_withheld() ? "" : std::format(". Vulkan cannot use it either: {}", why_not_vulkan(card));
  throw Error("{}{}. To run without it, pass --device {}cpu", card.problem(), note, others);
}

}  // namespace

DeviceChoice default_choice(std::span<const Card> cards) {
  if (cards.empty()) return {nullptr, "there is no AMD or NVIDIA GPU"};
  if (cards.size() == 1) return {cards.data(), "it is the only GPU"};
  std::vector<const Card*> order;
  for (const Card& card : cards) order.push_back(&card);
  std::ranges::stable_sort(order, std::greater(), [](const Card* card) { return rank(*card); });
  return {order[0], why_it_beats(*order[0], *order[1])};
}

std::vector<const Card*> named_cards(std::span<const Card> cards, const std::string& wanted) {
  std::vector<const Card*> named;
  for (const std::string& word : words_of(wanted)) {
    const auto card =
        std::ranges::find_if(cards, [&](const Card& each) { return is_named(each, &each - cards.data(), word); });
    if (card == cards.end() && (same_word(word, "cpu") || same_word(word, "none")))
      throw Error("'{}' is not a GPU; name only GPUs here. A model shares them with the CPU through -ngl", word);
    if (card == cards.end()) refuse_name(cards, word);
    if (std::ranges::count(named, &*card) > 0) throw Error("'{}' names one card twice; name each once", wanted);
    named.push_back(&*card);
  }
  return named;
}

bool leaves_choice(const std::string& wanted) {
  return wanted.empty() || same_word(wanted, "auto");
}

bool names_device(const std::string& wanted, const gpu::Gpu& gpu) {
  return std::ranges::any_of(words_of(wanted), [&](const std::string& word) { return same_word(word, gpu.name); });
}

std::string describe_lack(const vulkan::Listed& device) {
  return std::format("{} ({}) is unusable: it lacks {}; update its driver", device.gpu.name, device.gpu.description,
                     device.lack);
}

std::vector<gpu::Gpu> choose_gpus(const std::string& wanted) {
  const std::vector<Card> cards = find_cards();
  if (const std::string fault = cards.empty() ? gpu::named_library_fault() : ""; !fault.empty())
    throw Error("{}, or pass --device cpu", fault);
  if (leaves_choice(wanted)) {
    if (cards.empty()) return {};
    const gpu::Gpu chosen = take(*default_choice(cards).card, cards, "");
    for (const Card& card : cards) {
      if (card.integrated == false && way_to(card) == nullptr && !card.is_withheld())
        log_once("warning: " + card.problem());
    }
    return {chosen};
  }
  std::vector<gpu::Gpu> gpus;
  std::set<std::string> places;
  for (const std::string& word : words_of(wanted)) {
    const std::optional<gpu::Gpu> named = named_vulkan_device(word);
    const gpu::Gpu& gpu = gpus.emplace_back(named ? *named : take(*named_cards(cards, word).front(), cards, word));
    if (!places.insert(gpu.pci_address.empty() ? gpu.name : gpu.pci_address).second)
      throw Error("'{}' names one card twice; name each once", wanted);
  }
  return gpus;
}

std::vector<OfferedDevice> offered_devices() {
  std::vector<OfferedDevice> devices;
  std::vector<OfferedDevice> unusable;
  const auto add = [&](const gpu::Gpu& gpu, const std::string& description, const std::string& target) {
    const gpu::Budget budget = budget_of(gpu);
    devices.push_back({gpu.name, description, target, "", budget.total, budget.free});
  };
  for (const Card& card : find_cards()) {
    if (card.gpu && card.is_usable()) add(*card.gpu, card.description, card.target);
    if (way_to(card) == nullptr) unusable.push_back({"", card.description, card.target, card.problem()});
  }
  for (const vulkan::Listed& device : vulkan_devices().devices) {
    device.lack.empty() ? add(device.gpu, device.gpu.description, device.gpu.target)
                        : unusable.push_back({"", device.gpu.description, device.gpu.target, describe_lack(device)});
  }
  devices.push_back({"CPU", std::format("{} cores", usable_cores()), cpu::targets().front()});
  devices.insert(devices.end(), unusable.begin(), unusable.end());
  return devices;
}

std::vector<std::string> list_devices() {
  std::vector<std::string> lines;
  for (const OfferedDevice& device : offered_devices()) {
    const std::string line = std::format("{}: {}, {}", device.name, device.description, device.target);
    if (!device.problem.empty()) {
      lines.push_back(device.problem);
    } else if (device.name == "CPU") {
      lines.insert(lines.end(), {line, "reference: plain loops on the CPU, for checking results"});
    } else {
      lines.push_back(
          std::format("{} ({} MiB, {} MiB free)", line, device.memory_bytes >> 20, device.free_bytes >> 20));
    }
  }
  return lines;
}

}  // namespace ochre
