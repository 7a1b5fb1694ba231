#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "backends/cpu/buffer.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/tiles.h"
#include "base/thread_pool.h"
#include "plan/plan.h"

namespace ochre::cpu {

using TiledMatrices = std::map<Matrix, TiledMatrix>;

// A step's matrix products, cut into tasks. The norm and the biases must outlive it.
class Projection {
 public:
  struct Part {
    TiledMatrix matrix;
    std::span<const float> bias;
  };

  // Rows that meet the same matrix of a stack.
  struct Group {
    Buffer input;
    Buffer output;
    int rows;
    int matrix = 0;
  };

  // Each part is a stack of `stacked` matrices, of which a call has at least `together`.
  Projection(const Kernels& kernels, ThreadPool& pool, const Norm& norm, std::vector<Part> parts, Combine combine,
             const Gating& gating = {}, int stacked = 1, int together = 1);

  uint64_t scratch_bytes_per_row() const { return scratch_bytes_per_row_; }
  void run(std::span<const Group> groups, std::byte* scratch) const;
  void run(const Group& group, std::byte* scratch) const { run({&group, 1}, scratch); }

 private:
  // Parts of one layout share their prepared activations.
  struct Placed : Part {
    const ProductKernels* kernels;
    uint64_t strips_at;  // in the scratch, for each row of the batch
    uint64_t strips_bytes;
    bool prepares;
    int output_at;
  };
  struct Task {
    int part;
    int first_tile;
    int end_tile;
  };
  struct Call;

  void prepare_block(const Call& call, int first_row) const;
  void multiply(const Call& call, const Task& task, int begin_row, int end_row) const;

  const Kernels& kernels_;
  ThreadPool& pool_;
  const Norm& norm_;
  Combine combine_;
  Gating gating_;
  std::vector<Placed> parts_;
  std::vector<Task> tasks_;
  int tiles_ = 0;  // that the tasks share out
  uint64_t scratch_bytes_per_row_ = 0;
};

}  // namespace ochre::cpu
