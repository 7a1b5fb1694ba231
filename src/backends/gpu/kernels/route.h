#pragma once

// Picking experts, sorting a prompt's slots by their picks, and adding up the results. Nothing returns to the host.
#include "backends/gpu/kernels/product.h"

namespace ochre::gpu {

// How many of the merits, which are padded to whole fours, come before this one.
DEVICE int rank_among(const float* merits, int count, int own) {
  const float merit = merits[own];
  int rank = 0;
#pragma unroll 2
  for (int first = 0; first < count; first += 4) {
    const auto four = *reinterpret_cast<const Vector<float, 4>*>(merits + first);
#pragma unroll
    for (int i = 0; i < 4; ++i) rank += first + i < own ? four[i] >= merit : four[i] > merit;
  }
  return rank;
}

// A NaN comes first, so that ranks stay distinct and the fault reaches the weights.
DEVICE float ordered(float merit) {
  return __builtin_isnan(merit) ? __builtin_inff() : merit;
}

struct alignas(16) RouteMemory {
  float merits[most_experts];
  float shares[most_experts];
  float worths[most_expert_groups];
  int picked[most_strands];
};

DEVICE void close_worse_groups(const RouteArguments& arguments, RouteMemory& memory) {
  const unsigned size = arguments.experts / arguments.groups;
  if (thread_index() < most_expert_groups) {
    float best = -__builtin_inff();
    float second = best;
    for (unsigned i = 0; i < size && thread_index() < arguments.groups; ++i) {
      const float merit = memory.merits[thread_index() * size + i];
      second = larger_float(second, least(best, merit));
      best = larger_float(best, merit);
    }
    memory.worths[thread_index()] = ordered(arguments.sigmoid != 0 ? best + second : best);
  }
  barrier();
  for (int expert = thread_index(); expert < arguments.experts; expert += common_threads) {
    if (rank_among(memory.worths, arguments.groups, expert / size) >= arguments.used_groups)
      memory.merits[expert] = -__builtin_inff();
  }
  barrier();
}

// One workgroup for each slot.
DEVICE void route(const RouteArguments& arguments) {
  auto& memory = shared<RouteMemory>();
  const int64_t slot = group_index();
  const int experts = arguments.experts;
  const float* scores = arguments.scores + slot * arguments.score_width;
  float highest = -__builtin_inff();
  float all = 0;
  if (arguments.sigmoid == 0) {
#pragma unroll 4
    for (int expert = thread_index() % 32; expert < experts; expert += 32)
      highest = larger_float(highest, scores[expert]);
    highest = reduce_32(highest, larger_float);
#pragma unroll 4
    for (int expert = thread_index() % 32; expert < experts; expert += 32)
      all += exp2(log2_e * (scores[expert] - highest));
    all = reduce_32(all, plus);
  }
  for (int expert = thread_index(); expert < round_up(experts, 4); expert += common_threads) {
    const int at = least(expert, experts - 1);
    const float share = arguments.sigmoid != 0 ? sigmoid(scores[at]) : exp2(log2_e * (scores[at] - highest)) / all;
    const float merit = ordered(arguments.biases != nullptr ? share + arguments.biases[at] : share);
    warm(arguments.scales + at);
    memory.shares[expert] = share;
    memory.merits[expert] = expert < experts ? merit : -__builtin_inff();
  }
  barrier();
  if (arguments.used_groups < arguments.groups) close_worse_groups(arguments, memory);
  for (int expert = thread_index(); expert < experts; expert += common_threads) {
    if (const int rank = rank_among(memory.merits, experts, expert); rank < arguments.used)
      memory.picked[rank] = expert;
  }
  barrier();

  float total = 1e-20F;
  for (int i = 0; i < arguments.used; ++i) total += memory.shares[memory.picked[i]];
  const auto pick = [&](int i) {
    const int expert = memory.picked[i];
    return Picked{expert, memory.shares[expert] * arguments.scales[expert] / (arguments.normalises != 0 ? total : 1)};
  };
  if (thread_index() < arguments.used) arguments.picks[slot * arguments.used + thread_index()] = pick(thread_index());
}

// One thread for each column of a slot. It gives the output the experts' biases, the shared result, and in a prompt the
// experts' own.
DEVICE void mix(const MixArguments& arguments) {
  const unsigned slot_groups = divide_up(arguments.width, common_threads);
  const int64_t slot = group_index() / slot_groups;
  const int column = group_index() % slot_groups * common_threads + thread_index();
  if (column >= arguments.width) return;
  const int64_t at = slot * arguments.width + column;
  float sum = arguments.adds != 0 ? arguments.output[at] : 0;
  if (arguments.sums != nullptr) sum += arguments.sums[at];
  if (arguments.shared != nullptr)
    sum = fused(sigmoid(arguments.shared_scores[slot * arguments.score_width]), arguments.shared[at], sum);
#pragma unroll 4
  for (int64_t i = slot * arguments.used; i < (slot + 1) * arguments.used; ++i) {
    const Picked pick = arguments.picks[i];
    const float result = arguments.results != nullptr ? arguments.results[i * arguments.width + column] : 0;
    const float bias = arguments.biases != nullptr ? arguments.biases[pick.expert * arguments.width + column] : 0;
    sum = fused(pick.weight, result + bias, sum);
  }
  arguments.output[at] = sum;
}

// One workgroup for each expert lists the picks that name it. Their order changes no result.
DEVICE void list_members(const MemberArguments& arguments) {
  auto& counts = shared<int[common_threads]>();
  const int expert = group_index();
  const int picks = arguments.slots * arguments.used;
  int count = 0;
#pragma unroll 8
  for (int i = thread_index(); i < picks; i += common_threads) count += arguments.picks[i].expert == expert;
  counts[thread_index()] = count;
  barrier();
  int next = 0;
#pragma unroll 8
  for (int i = 0; i < thread_index(); ++i) next += counts[i];
  for (int i = thread_index(); i < picks && count > 0; i += common_threads) {
    if (arguments.picks[i].expert == expert) arguments.members[expert * arguments.slots + next++] = i;
  }
  if (thread_index() == common_threads - 1) arguments.counts[expert] = next;
}

}  // namespace ochre::gpu
