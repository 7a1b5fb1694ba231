#include <algorithm>
#include <map>

#include "backends/cpu/backend.h"
#include "backends/cpu/mixture.h"
#include "base/pages.h"

namespace ochre::cpu {
namespace {

// Shapes and sizes, with no memory yet.
struct Arrangement {
  TiledMatrices matrices;
  uint64_t bytes = 0;

  Arrangement(const Plan& plan, const Kernels& kernels) {
    for (const Experts* step : plan.all<Experts>()) {
      if (!step->on_host) continue;
      for (const Matrix& stack : {step->gate.matrix, step->up.matrix, step->down.matrix}) {
        const auto [entry, is_new] = matrices.try_emplace(stack, tiled_shape(*stack, kernels.tile_rows));
        if (is_new) bytes += round_up(entry->second.bytes(), cache_line);
      }
    }
  }
};

class CpuExperts final : public HostExperts {
 public:
  CpuExperts(const Plan& plan, ThreadPool& pool, const Kernels& kernels)
      : plan_(plan), arrangement_(plan, kernels), weights_(arrangement_.bytes, "the experts") {
    for (auto* next = weights_.as<uint8_t>(); auto& [stack, matrix] : arrangement_.matrices) {
      matrix.data = std::exchange(next, next + round_up(matrix.bytes(), cache_line));
      load_tiles(*stack, matrix, pool);
    }
    uint64_t work_bytes = 0;
    for (const Experts* step : plan.all<Experts>()) {
      if (!step->on_host) continue;
      const Mixture& mixture = mixtures_.try_emplace(step, kernels, pool, *step, arrangement_.matrices).first->second;
      work_bytes = std::max(work_bytes, mixture.scratch_bytes_per_row() * most_decode_rows);
    }
    work_ = std::make_unique<Pages>(work_bytes, "a batch");
  }

  void run(const Experts& step, int rows, float* inputs, float* scores, float* sums) override {
    const auto buffer = [&](float* data, BufferId id) { return Buffer{data, static_cast<size_t>(plan_.widths[id])}; };
    mixtures_.at(&step).run({rows, buffer(inputs, step.input), buffer(scores, step.scores), buffer(sums, step.output)},
                            work_->as<std::byte>());
  }

  std::span<std::byte> memory() const override { return {weights_.as<std::byte>(), weights_.size()}; }
  const TiledMatrix& tiles(const Matrix& stack) const override { return arrangement_.matrices.at(stack); }

 private:
  const Plan& plan_;
  Arrangement arrangement_;
  Pages weights_;
  std::unique_ptr<Pages> work_;
  std::map<const Experts*, Mixture> mixtures_;
};

}  // namespace

MakeHostExperts host_experts(std::string_view target) {
  return [&kernels = kernels_for(target)](const Plan& plan, ThreadPool& pool) {
    return std::make_unique<CpuExperts>(plan, pool, kernels);
  };
}

uint64_t host_expert_bytes(const Plan& plan) {
  return Arrangement(plan, kernels_for({})).bytes;
}

}  // namespace ochre::cpu
