#pragma once

#include "backends/cpu/projection.h"

namespace ochre::cpu {

// An Experts step. Rows are sorted by expert, so that each expert's weights are read once for all that picked it.
class Mixture {
 public:
  Mixture(const Kernels& kernels, ThreadPool& pool, const Experts& step, const TiledMatrices& matrices);

  uint64_t scratch_bytes_per_row() const;
  struct Rows {
    int count;
    Buffer input;
    Buffer scores;
    Buffer output;
    bool adds = false;
    const Buffer* shared = nullptr;
  };
  void run(const Rows& rows, std::byte* scratch) const;

 private:
  const Kernels& kernels_;
  ThreadPool& pool_;
  const Experts& step_;
  int width_;
  Projection widen_;
  Projection narrow_;
};

}  // namespace ochre::cpu
