#pragma once

// Sampling, with one workgroup for each slot and no sort. Every filter keeps the tokens at or above some rank, so the
// work is to find that rank. Totals are integers, so the order of the atomic operations cannot matter.
#include "backends/gpu/kernels/product.h"

namespace ochre::gpu {

// Orders tokens by value, with the lower id first among equals. Never zero.
using Rank = uint64_t;

DEVICE Rank rank_of(float value, Token token) {
  const auto bits = as<uint32_t>(value + 0.0F);  // the sum makes -0 equal to 0
  return Rank{bits >> 31 != 0 ? ~bits : bits | 0x80000000} << 32 | static_cast<uint32_t>(~token);
}

DEVICE Token token_of(Rank rank) {
  return static_cast<Token>(~rank);
}

class Sampler {
 public:
  struct Memory {
    Rank leaders[sample_threads];
    uint64_t total;
    int32_t candidate_count;
  };

  DEVICE Sampler(const SampleArguments& arguments, Memory& memory)
      : memory_(memory),
        logits_(arguments.logits + int64_t{group_index()} * arguments.vocabulary),
        candidates_(arguments.candidates + int64_t{group_index()} * arguments.vocabulary),
        vocabulary_(arguments.vocabulary) {}

  DEVICE Token choose(const Choice& choice, const Adjustment* adjustments) {
    const SamplerSettings& settings = choice.settings;
    for (int i = thread_index(); i < choice.adjustment_count; i += sample_threads) {
      const Adjustment each = adjustments[choice.first_adjustment + i];
      if (__builtin_isfinite(logits_[each.token])) logits_[each.token] = adjusted(logits_[each.token], each, settings);
    }
    barrier();
    Rank own_best = 0;
    bool faulty = false;
    for_logits([&](float logit, Token token) {
      faulty |= !__builtin_isfinite(logit);
      own_best = larger(own_best, rank_of(logit, token));
    });
    constexpr Rank fault = ~Rank{0};
    const Rank best = highest(faulty ? fault : own_best);
    if (best == fault) return not_finite;
    if (settings.temperature <= 0) return token_of(best);

    const float best_logit = logits_[token_of(best)];
    const auto mass = [&](Token token) { return exp2((logits_[token] - best_logit) * log2_e); };
    const auto fixed_mass = [&](Token token) { return static_cast<uint64_t>(mass(token) * 0x1p38F); };
    const bool limited = settings.top_k > 0 && settings.top_k < vocabulary_;
    Rank last = limited && settings.top_k <= sample_threads ? bound_for_top(settings.top_k, own_best) : 1;
    gather(last);
    if (limited) last = last_kept(best, last, settings.top_k, [](Token) { return uint64_t{1}; });
    if (settings.top_p < 1) {
      const auto goal = static_cast<uint64_t>(weight_above(last - 1, fixed_mass) * larger_float(settings.top_p, 0));
      last = last_kept(best, last, goal, fixed_mass);
    }

    Rank winner = 0;
    for_candidates([&](Token token, Rank rank) {
      if (rank < last || (rank != best && mass(token) < settings.min_p)) return;
      const float score = (logits_[token] - best_logit) / settings.temperature;
      winner = larger(winner, rank_of(score + gumbel(uniform_noise(settings.seed, choice.position, token)), token));
    });
    return token_of(highest(winner));
  }

 private:
  // -log(-log(u)). Near 1 the hardware's logarithm has too few digits, and the series is used.
  static DEVICE float gumbel(float u) {
    const float gap = 1 - u;
    const float inner = gap < 0.03F ? gap * (1 + gap * (0.5F + gap * (1.0F / 3 + gap * 0.25F))) : -log2(u) / log2_e;
    return -log2(inner) / log2_e;
  }

  template <class Visit>
  DEVICE void for_logits(Visit visit) const {
    constexpr int batch = 8;
    for (int first = thread_index(); first < vocabulary_; first += batch * sample_threads) {
      float logits[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i) logits[i] = logits_[least(first + i * sample_threads, vocabulary_ - 1)];
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        if (first + i * sample_threads < vocabulary_) visit(logits[i], first + i * sample_threads);
      }
    }
  }

  template <class Visit>
  DEVICE void for_candidates(Visit visit) const {
    for (int i = thread_index(); i < candidate_count_; i += sample_threads) {
      visit(candidates_[i], rank_of(logits_[candidates_[i]], candidates_[i]));
    }
  }

  template <class Fold>
  DEVICE uint64_t fold_all(uint64_t own, Fold fold) {
    if (thread_index() == 0) memory_.total = 0;
    barrier();
    if (own != 0) fold(&memory_.total, own);
    barrier();
    const uint64_t total = memory_.total;
    barrier();
    return total;
  }

  // Only the lane with a run's highest upper word competes, which keeps the atomic operations few.
  DEVICE uint64_t highest(uint64_t own) {
    const auto upper = static_cast<uint32_t>(own >> 32);
    return fold_all(upper == reduce_32(upper, larger) ? own : 0,
                    [](uint64_t* total, uint64_t value) { __atomic_fetch_max(total, value, __ATOMIC_RELAXED); });
  }

  template <class Weight>
  DEVICE uint64_t weight_above(Rank bar, Weight weight) {
    uint64_t own = 0;
    for_candidates([&](Token token, Rank rank) { own += rank > bar ? weight(token) : 0; });
    return fold_all(own, [](uint64_t* total, uint64_t value) { __atomic_fetch_add(total, value, __ATOMIC_RELAXED); });
  }

  // Deals the threads into k teams. The worst of the teams' best tokens has at least k tokens at or above it.
  DEVICE Rank bound_for_top(int k, Rank own_best) {
    memory_.leaders[thread_index()] = own_best;
    barrier();
    Rank leader = 0;
    for (int member = thread_index(); thread_index() < k && member < sample_threads; member += k) {
      leader = larger(leader, memory_.leaders[member]);
    }
    return ~highest(thread_index() < k ? ~leader : 0);
  }

  DEVICE void gather(Rank bound) {
    if (thread_index() == 0) memory_.candidate_count = 0;
    barrier();
    for_logits([&](float logit, Token token) {
      if (rank_of(logit, token) >= bound)
        candidates_[__atomic_fetch_add(&memory_.candidate_count, 1, __ATOMIC_RELAXED)] = token;
    });
    barrier();
    candidate_count_ = memory_.candidate_count;
  }

  // The lowest rank from `bound` up that has less than `goal` weight above it, by selection with hashed pivots.
  template <class Weight>
  DEVICE Rank last_kept(Rank best, Rank bound, uint64_t goal, Weight weight) {
    Rank kept = best;
    Rank dropped = bound - 1;
    while (true) {
      uint64_t ticket = 0;
      for_candidates([&](Token token, Rank rank) {
        if (rank > dropped && rank < kept) ticket = larger(ticket, rank_of(uniform_noise(0, 0, token), token));
      });
      ticket = highest(ticket);
      if (ticket == 0) return kept;
      const Rank pivot = rank_of(logits_[token_of(ticket)], token_of(ticket));
      const bool stays = weight_above(pivot, weight) < goal;
      kept = stays ? pivot : kept;
      dropped = stays ? dropped : pivot;
    }
  }

  Memory& memory_;
  float* logits_;
  Token* candidates_;
  int vocabulary_;
  int candidate_count_ = 0;
};

// One thread for each token of each slot. A logit that is not finite stays, for the sampler to find.
DEVICE void mask_logits(const SampleArguments& arguments) {
  const unsigned slot_groups = divide_up(arguments.vocabulary, common_threads);
  const int slot = group_index() / slot_groups;
  const Token token = group_index() % slot_groups * common_threads + thread_index();
  if (arguments.choices[slot].masked == 0 || token >= arguments.vocabulary) return;
  const uint32_t word = arguments.masks[slot * divide_up(arguments.vocabulary, 32) + token / 32];
  float& logit = arguments.logits[int64_t{slot} * arguments.vocabulary + token];
  if ((word >> token % 32 & 1) == 0 && __builtin_isfinite(logit)) logit = masked_logit;
}

DEVICE void sample_tokens(const SampleArguments& arguments) {
  const Choice choice = arguments.choices[group_index()];
  if (choice.wanted == 0) return;
  const Token token = Sampler(arguments, shared<Sampler::Memory>()).choose(choice, arguments.adjustments);
  if (thread_index() == 0) arguments.tokens[group_index()] = token;
}

}  // namespace ochre::gpu
