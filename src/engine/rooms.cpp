#include "engine/rooms.h"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "base/error.h"
#include "engine/device_choice.h"
#include "engine/gpus.h"
#include "engine/vulkan_choice.h"

namespace ochre {
namespace {

std::string device_in_lower_case(const EngineOptions& options) {
  std::string text = options.device;
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

// What -ts and -mg count when no card is named. As in llama.cpp, an integrated GPU counts only if there is no other.
std::vector<gpu::Gpu> counted_gpus() {
  std::vector<gpu::Gpu> gpus;
  for (const gpu::Card& card : find_cards()) {
    if (const gpu::Gpu* gpu = way_to(card)) gpus.push_back(*gpu);
  }
  if (!std::ranges::all_of(gpus, &gpu::Gpu::integrated)) std::erase_if(gpus, std::mem_fn(&gpu::Gpu::integrated));
  return gpus;
}

std::vector<gpu::Gpu> find_gpus(const EngineOptions& options) {
  std::vector<gpu::Gpu> gpus = wants_gpu(options) ? choose_gpus(options.device) : std::vector<gpu::Gpu>();
  const bool names_none = leaves_choice(options.device);
  const size_t shares = options.spreads ? options.tensor_split.size() : 0;
  if (names_none && !gpus.empty() && (shares > 0 || options.main_gpu >= 0)) gpus = counted_gpus();
  std::vector<gpu::Gpu> picked;
  for (const size_t index : pick_cards(options, gpus.size())) picked.push_back(gpus[index]);
  if (options.requires_gpu && std::ranges::any_of(picked, &gpu::Gpu::is_software))
    throw Error("--require-gpu: --device names a software device, which runs on the CPU");
  if (!names_none || picked.size() <= 1) return picked;
  if (shares == 0) return {picked[options.main_gpu]};
  picked.resize(shares);
  return picked;
}

std::vector<Room> rooms_of(const std::vector<gpu::Gpu>& gpus) {
  std::vector<Room> rooms;
  for (const gpu::Gpu& gpu : gpus) {
    gpu::Budget budget = budget_of(gpu);
    rooms.push_back({gpu.name, gpu.description, budget.free, std::move(budget.advice), {}, gpu.is_software});
  }
  return rooms;
}

}  // namespace

bool wants_reference(const EngineOptions& options) {
  return device_in_lower_case(options) == "reference";
}

bool wants_gpu(const EngineOptions& options) {
  const std::string device = device_in_lower_case(options);
  return device != "reference" && device != "cpu" && device != "none" && options.gpu_layers != 0;
}

std::vector<size_t> pick_cards(const EngineOptions& options, size_t count) {
  if (options.requires_gpu && !wants_gpu(options))
    throw Error("--require-gpu: other flags ask for the CPU alone; leave it or them out");
  if (options.requires_gpu && count == 0) throw Error("--require-gpu: this machine has no GPU; see `ochre doctor`");
  if (!wants_gpu(options)) return {};
  // Launchers pass -mg 0 and -ts 1 on machines with no card too.
  const size_t limit = std::max<size_t>(count, 1);
  const size_t main = std::max(options.main_gpu, 0);
  if (main >= limit)
    throw Error(
        "--main-gpu {}: counts from 0, and the number of usable discrete or named cards is {}; see `ochre devices`",
        main, count);
  if (options.spreads && options.tensor_split.size() > limit) {
    throw Error(
        "--tensor-split: has shares for {} cards, but the number of usable discrete or named cards is {}; see `ochre "
        "devices`",
        options.tensor_split.size(), count);
  }
  if (!options.spreads && count > 0) return {main};
  std::vector<size_t> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

Cards open_cards(const EngineOptions& options) {
  Cards cards{find_gpus(options)};
  cards.rooms = rooms_of(cards.gpus);
  const bool is_default =
      leaves_choice(options.device) && options.spreads && options.main_gpu < 0 && options.tensor_split.empty();
  if (is_default && !cards.rooms.empty()) cards.rooms[0].with_others = [] { return rooms_of(counted_gpus()); };
  if (options.purpose != Purpose::draft || cards.gpus.empty()) return cards;
  // A draft model is small and runs often, so it does not cross between cards.
  const auto roomiest = std::ranges::max_element(cards.rooms, {}, &Room::free);
  return {{cards.gpus[roomiest - cards.rooms.begin()]}, {*roomiest}};
}

std::optional<gpu::Gpu> choose_gpu(const EngineOptions& options) {
  const std::vector<gpu::Gpu> gpus = find_gpus(options);
  if (gpus.size() > 1) throw Error("this command takes one card at a time; name one with --device");
  return gpus.empty() ? std::nullopt : std::optional(gpus[0]);
}

}  // namespace ochre
