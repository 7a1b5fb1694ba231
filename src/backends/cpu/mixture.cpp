#include "backends/cpu/mixture.h"

#include <algorithm>
#include <numeric>

namespace ochre::cpu {
namespace {

const Norm no_norm;

}  // namespace

Mixture::Mixture(const Kernels& kernels, ThreadPool& pool, const Experts& step, const TiledMatrices& matrices)
    : kernels_(kernels),
      pool_(pool),
      step_(step),
      width_(static_cast<int>(step.gate.matrix->columns())),
      widen_(kernels, pool, step.norm,
             {{matrices.at(step.gate.matrix), step.gate.bias}, {matrices.at(step.up.matrix), step.up.bias}},
             Combine::gate, step.gating, step.routing.experts, step.routing.used),
      narrow_(kernels, pool, no_norm, {{matrices.at(step.down.matrix), step.down.bias}}, Combine::join, {},
              step.routing.experts, step.routing.used) {}

uint64_t Mixture::scratch_bytes_per_row() const {
  const uint64_t floats = padded_stride(width_) + padded_stride(step_.inner_width());
  return step_.routing.used *
         (floats * sizeof(float) + std::max(widen_.scratch_bytes_per_row(), narrow_.scratch_bytes_per_row()));
}

void Mixture::run(const Rows& given, std::byte* scratch) const {
  const int rows = given.count;
  const Routing& routing = step_.routing;
  std::vector<std::vector<Pick>> picks(rows);
  pool_.for_each(rows, [&](int row, int) {
    picks[row] = routing.pick({given.scores.row(row), static_cast<size_t>(routing.experts)});
  });
  std::vector<int> next(routing.experts + 1);
  for (const std::vector<Pick>& own : picks) {
    for (const Pick& pick : own) ++next[pick.expert + 1];
  }
  std::partial_sum(next.begin(), next.end(), next.begin());

  // `sorted` holds the experts' inputs, and later their results.
  const Buffer sorted{reinterpret_cast<float*>(scratch), padded_stride(width_)};
  const Buffer inner{sorted.row(next.back()), padded_stride(step_.inner_width())};
  auto* strips = reinterpret_cast<std::byte*>(inner.row(next.back()));
  std::vector<Projection::Group> groups;
  for (int expert = 0; expert < routing.experts; ++expert) {
    const int first = next[expert];
    if (const int count = next[expert + 1] - first; count > 0) {
      groups.push_back({sorted.from(first), inner.from(first), count, expert});
    }
  }
  std::vector<float*> places;
  for (const std::vector<Pick>& own : picks) {
    for (const Pick& pick : own) places.push_back(sorted.row(next[pick.expert]++));
  }
  pool_.for_each(rows, [&](int row, int) {
    for (int i = 0; i < routing.used; ++i) {
      std::copy_n(given.input.row(row), width_, places[row * routing.used + i]);
    }
  });
  widen_.run(groups, strips);
  if (const std::optional<Hadamard>& hadamard = step_.down_hadamard) {
    pool_.for_each(next.back(), [&](int row, int) { kernels_.hadamard(*hadamard, inner.row(row), inner.row(row)); });
  }
  for (Projection::Group& group : groups) std::swap(group.input, group.output);
  narrow_.run(groups, strips);

  pool_.for_each(rows, [&](int row, int) {
    float* output = given.output.row(row);
    const auto add = [&](const float* result, float weight) {
      for (int at = 0; at < width_; ++at) output[at] += weight * result[at];
    };
    if (!given.adds) std::fill_n(output, width_, 0);
    if (given.shared != nullptr) {
      add(given.shared->row(row), logistic(given.scores.row(row)[routing.experts]));
    }
    for (int i = 0; i < routing.used; ++i) add(places[row * routing.used + i], picks[row][i].weight);
  });
}

}  // namespace ochre::cpu
