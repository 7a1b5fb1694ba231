#include "plan/routing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ochre {
namespace {

// The indices of the `count` highest merits.
std::vector<int> best_of(std::span<const float> merits, int count) {
  std::vector<int> order(merits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::partial_sort(order, order.begin() + count, {}, [&](int index) {
    return std::pair(std::isnan(merits[index]) ? -INFINITY : -merits[index], index);
  });
  order.resize(count);
  return order;
}

void close_worse_groups(const Routing& routing, std::span<float> merits) {
  const int size = routing.experts / routing.groups;
  std::vector<float> worths(routing.groups);
  for (int group = 0; group < routing.groups; ++group) {
    const std::span<const float> members = merits.subspan(group * size, size);
    for (const int index : best_of(members, routing.sigmoid ? 2 : 1)) worths[group] += members[index];
  }
  const std::vector<int> order = best_of(worths, routing.groups);
  for (const int group : std::span(order).subspan(routing.used_groups)) {
    std::ranges::fill(merits.subspan(group * size, size), -INFINITY);
  }
}

}  // namespace

std::vector<Pick> Routing::pick(std::span<const float> scores) const {
  constexpr float least_total = 1e-20F;
  std::vector<float> shares(scores.begin(), scores.begin() + experts);
  const float highest = std::ranges::max(shares);
  for (float& share : shares) share = sigmoid ? logistic(share) : std::exp(share - highest);
  const float all = sigmoid ? 1 : std::accumulate(shares.begin(), shares.end(), 0.0F);
  for (float& share : shares) share /= all;

  std::vector<float> merits = shares;
  for (size_t expert = 0; expert < biases.size(); ++expert) merits[expert] += biases[expert];
  if (used_groups < groups) close_worse_groups(*this, merits);

  std::vector<Pick> picks;
  float total = least_total;
  for (const int expert : best_of(merits, used)) {
    picks.push_back({expert, shares[expert] * scales[expert]});
    total += shares[expert];
  }
  for (Pick& each : picks) each.weight /= normalises ? total : 1;
  return picks;
}

}  // namespace ochre
