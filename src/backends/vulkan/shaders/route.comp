#version 460
// Picks one slot's experts in each workgroup. An expert's rank is the count of those that come before it.
#define ARGUMENTS RouteArguments
#include "common.glsl"
#include "workgroup.glsl"

// These follow `Routing`.
const int most_experts = 1024;
const int most_groups = 32;

shared float merits[most_experts + most_groups];  // and then the groups' own
shared float shares[most_experts];
shared int picked[most_strands];

int rank_among(int first, int count, int own) {
  const float merit = merits[first + own];
  int rank = 0;
  for (int start = 0; start < count; start += 8) {
    [[unroll]] for (int i = 0; i < 8; ++i) {
      const float other = merits[first + start + i];
      rank += int(start + i < count) & int(start + i < own ? other >= merit : other > merit);
    }
  }
  return rank;
}

// A NaN comes first, so that ranks stay distinct and the fault reaches the weights.
float ordered(float merit) { return isnan(merit) ? INFINITY : merit; }

void close_worse_groups() {
  const int size = over(arguments.experts, arguments.groups);
  if (thread_index() < arguments.groups) {
    vec2 best = vec2(-INFINITY);
    for (int i = 0; i < size; ++i) {
      const float merit = merits[thread_index() * size + i];
      best = max(best, vec2(merit, min(best.x, merit)));
    }
    merits[most_experts + thread_index()] = ordered(arguments.is_sigmoid != 0 ? best.x + best.y : best.x);
  }
  barrier();
  for (int expert = thread_index(); expert < arguments.experts; expert += threads) {
    if (rank_among(most_experts, arguments.groups, over(expert, size)) >= arguments.used_groups)
      merits[expert] = -INFINITY;
  }
  barrier();
}

void main() {
  const int thread = thread_index();
  const int experts = arguments.experts;
  FloatsIn scores = FloatsIn(advanced(arguments.scores, group_y() * arguments.score_width, 4));
  float highest = lowest;
  float all = 0;
  if (arguments.is_sigmoid == 0) {
    uint own = 0;
    for (int expert = thread; expert < experts; expert += threads) own = max(own, ordered_bits(scores.at[expert]));
    highest = from_ordered_bits(workgroup_max(own));
    for (int expert = thread; expert < experts; expert += threads) all += exp2(log2_e * (scores.at[expert] - highest));
    all = workgroup_sum(all);
  }
  for (int expert = thread; expert < experts; expert += threads) {
    const float score = scores.at[expert];
    const float share = arguments.is_sigmoid != 0 ? sigmoid(score) : exp2(log2_e * (score - highest)) / all;
    shares[expert] = share;
    merits[expert] = ordered(arguments.biases != 0 ? share + FloatsIn(arguments.biases).at[expert] : share);
  }
  barrier();
  if (arguments.used_groups < arguments.groups) close_worse_groups();
  for (int expert = thread; expert < experts; expert += threads) {
    const int rank = rank_among(0, experts, expert);
    if (rank < arguments.used) picked[rank] = expert;
  }
  barrier();
  if (thread >= arguments.used) return;
  float total = 1e-20;
  for (int i = 0; i < arguments.used; ++i) total += shares[picked[i]];
  const int expert = picked[thread];
  const float weight = shares[expert] * FloatsIn(arguments.scales).at[expert];
  Picks(arguments.picks).at[group_y() * arguments.used + thread] =
      Picked(expert, arguments.normalises != 0 ? weight / total : weight);
}
