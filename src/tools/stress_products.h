#pragma once

#include <memory>
#include <vector>

#include "backends/gpu/backend.h"

namespace ochre {

class WrongValue : public Error {
 public:
  using Error::Error;
};

// Matrix work for a card: the engine's own products of a prompt, in batches of about a tenth of a second.
// A wrong result is thrown as a WrongValue.
class CheckedProducts {
 public:
  // The matrices are `size` by `size`. Runs the first batches, and holds them to the plain reference.
  CheckedProducts(const gpu::Gpu& gpu, gpu::Route route, int size);

  // One batch, which must give the same bits as the first.
  void run();

  int products_in_batch() const { return static_cast<int>(plan_.steps.size()); }
  // Multiplications and additions.
  double operations_in_batch() const { return 2.0 * size_ * size_ * rows_.size() * products_in_batch(); }
  double kernel_seconds() const { return backend_->kernel_seconds(); }

 private:
  void load(const gpu::Gpu& gpu, gpu::Route route, int repeats, std::span<const float> gains);
  void compare_bits() const;

  int size_;
  ThreadPool pool_{0};
  Plan plan_;
  std::vector<Row> rows_;
  PageTable pages_;
  std::vector<float> input_;
  std::vector<float> expected_;  // of the distinct rows
  Output output_;
  std::unique_ptr<Backend> backend_;
};

}  // namespace ochre
