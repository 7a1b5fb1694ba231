#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "base/thread_pool.h"
#include "plan/backend.h"
#include "weights/tiles.h"

namespace ochre {

// Experts whose weights stay in the host's memory while a GPU runs the rest of their layers. The CPU takes their decode
// rows. For prompt rows the GPU fetches the picked experts over the bus, from the same copy.
class HostExperts {
 public:
  virtual ~HostExperts() = default;

  // For up to `most_decode_rows` rows, `sums` gets the weighted results of each row's picks, and no shared expert.
  // Rows lie side by side, with the widths of the step's buffers.
  virtual void run(const Experts& step, int rows, float* inputs, float* scores, float* sums) = 0;
  // All the weights, from the start of a page.
  virtual std::span<std::byte> memory() const = 0;
  virtual const TiledMatrix& tiles(const Matrix& stack) const = 0;
};

using MakeHostExperts = std::function<std::unique_ptr<HostExperts>(const Plan&, ThreadPool&)>;

}  // namespace ochre
