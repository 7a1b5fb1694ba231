#include "backends/device/crossing.h"

#include <algorithm>
#include <random>

#include "plan/backend.h"

namespace ochre::gpu {

void check_crossing(std::span<const Gpu> gpus, size_t bytes,
                    const std::function<std::unique_ptr<Queue>(const Gpu&)>& open) {
  std::vector<uint32_t> pattern(divide_up(bytes, sizeof(uint32_t)));
  // A new seed each time, so that what an earlier run left in memory cannot pass.
  std::ranges::generate(pattern, std::mt19937(std::random_device()()));
  std::vector<uint32_t> carried = pattern;
  for (const Gpu& gpu : gpus) {
    const std::unique_ptr<Queue> stream = open(gpu);
    const std::span<uint32_t> sent = stream->allocate_pinned<uint32_t>(pattern.size());
    const std::span<uint32_t> received = stream->allocate_pinned<uint32_t>(pattern.size());
    auto* on_card = stream->allocate<uint32_t>(pattern.size());
    std::ranges::copy(carried, sent.begin());
    stream->upload(on_card, sent);
    stream->download(received, on_card);
    stream->wait();
    carried.assign(received.begin(), received.end());
    if (const auto wrong = std::ranges::mismatch(carried, pattern).in1; wrong != carried.end()) {
      throw DeviceError(
          "a copy through {} ({}) came back changed at byte {}, so a split model would give wrong results; test the "
          "card with `ochre stress --device {}`, or leave it out of --device",
          gpu.name, gpu.description, sizeof(uint32_t) * (wrong - carried.begin()), gpu.name);
    }
  }
}

}  // namespace ochre::gpu
