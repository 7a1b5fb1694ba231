#pragma once

#include <span>
#include <vector>

namespace ochre {

struct Pick {
  int expert;
  float weight;
};

// How a row's scores choose its experts. Scores become shares, by a softmax or by a sigmoid of each. The experts with
// the highest share plus bias are picked, the first of equals first, and their plain shares weigh them.
struct Routing {
  static constexpr int most_experts = 1024;
  static constexpr int most_used = 16;
  static constexpr int most_groups = 32;

  int experts;
  int used;
  std::vector<float> scales;  // for each expert, a last factor of its weight
  bool normalises = true;     // the picked shares are divided by their sum
  bool sigmoid = false;
  std::vector<float> biases;  // may be empty
  // Only experts in the best `used_groups` of these equal groups are picked. A group is as good as its best expert
  // under a softmax, and as its two best together under sigmoids.
  int groups = 1;
  int used_groups = 1;

  // Best first. A score that is not a number makes a weight so.
  std::vector<Pick> pick(std::span<const float> scores) const;
};

inline float logistic(float x) {
  return 1 / (1 + __builtin_expf(-x));
}

}  // namespace ochre
