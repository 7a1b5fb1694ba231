#version 460
// Sampling, with one workgroup for each slot and no sort. Every filter keeps the tokens at or above some rank, so the
// work is to find that rank. Totals are integers, so the order of the atomic operations cannot matter.
#define ARGUMENTS SampleArguments
#include "common.glsl"
#include "choice.glsl"

// Orders tokens by value, with the lower id first among equals. Never zero.
#define Rank uint64_t

layout(buffer_reference, scalar, buffer_reference_align = 4) coherent buffer SharedWords { uint at[]; };

shared uvec2 leaders[threads];
shared uint totals[3];
shared int gathered;

SharedWords logits;
SharedWords candidates;
int candidate_count;
float best_logit;

Rank rank_of(float value, int token) { return wide(uvec2(~token, ordered_bits(value))); }
int token_of(Rank rank) { return int(~unpackUint2x32(rank).x); }
float logit_of(Rank rank) { return from_ordered_bits(unpackUint2x32(rank).y); }
Rank rank_at(int token) { return rank_of(uintBitsToFloat(logits.at[token]), token); }
Rank candidate(int index) { return rank_at(int(candidates.at[index])); }
float mass_of(Rank rank) { return exp2((logit_of(rank) - best_logit) * log2_e); }

void clear_totals() {
  barrier();
  if (thread_index() < 3) totals[thread_index()] = 0;
  barrier();
}

Rank highest(Rank own) {
  const uvec2 words = unpackUint2x32(own);
  clear_totals();
  const uint upper = subgroupMax(words.y);
  if (subgroupElect()) atomicMax(totals[1], upper);
  barrier();
  if (words.y == totals[1] && words.x != 0) atomicMax(totals[0], words.x);
  barrier();
  return wide(uvec2(totals[0], totals[1]));
}

// Of the candidates above a rank: their count, or their mass in units of 2^-38. It is added in limbs of 20 bits.
uint64_t weight_above(Rank bar, bool by_mass) {
  uint64_t own = 0;
  for (int i = thread_index(); i < candidate_count; i += threads) {
    const Rank rank = candidate(i);
    if (rank > bar) own += by_mass ? uint64_t(mass_of(rank) * 274877906944.0) : 1;
  }
  clear_totals();
  const uvec3 limbs = subgroupAdd(uvec3(own, own >> 20, own >> 40) & 0xFFFFFu);
  if (subgroupElect()) {
    [[unroll]] for (int i = 0; i < 3; ++i) atomicAdd(totals[i], limbs[i]);
  }
  barrier();
  return totals[0] + (uint64_t(totals[1]) << 20) + (uint64_t(totals[2]) << 40);
}

// Deals the threads into k parties. The worst of the parties' best tokens has at least k tokens at or above it.
Rank bound_for_top(int k, Rank own_best) {
  leaders[thread_index()] = unpackUint2x32(own_best);
  barrier();
  Rank leader = 0;
  for (int member = thread_index(); thread_index() < k && member < threads; member += k)
    leader = max(leader, wide(leaders[member]));
  return ~highest(thread_index() < k ? ~leader : 0);
}

// This thread's best, or all ones if a logit is not finite. It also lists the tokens from `bound` up, unless that is 0.
Rank scan(Rank bound) {
  const int at_once = 8;
  Rank best = 0;
  for (int first = thread_index(); first < arguments.vocabulary; first += at_once * threads) {
    uint words[at_once];
    [[unroll]] for (int i = 0; i < at_once; ++i)
      words[i] = logits.at[min(first + i * threads, arguments.vocabulary - 1)];
    [[unroll]] for (int i = 0; i < at_once; ++i) {
      const int token = first + i * threads;
      const float logit = uintBitsToFloat(words[i]);
      const Rank rank = token >= arguments.vocabulary ? 0 : is_finite(logit) ? rank_of(logit, token) : ~0ul;
      best = max(best, rank);
      if (bound != 0 && rank >= bound) candidates.at[atomicAdd(gathered, 1)] = token;
    }
  }
  return best;
}

// The lowest rank from `bound` up that has less than `goal` weight above it, by selection with hashed pivots.
Rank last_kept(Rank kept, Rank bound, uint64_t goal, bool by_mass) {
  for (Rank dropped = bound - 1;;) {
    Rank ticket = 0;
    for (int i = thread_index(); i < candidate_count; i += threads) {
      const Rank rank = candidate(i);
      const uint token = token_of(rank);
      const uint hash = (token ^ token >> 7) * 0x9E3779B1u;
      if (rank > dropped && rank < kept) ticket = max(ticket, wide(uvec2(~token, (hash ^ hash >> 15) * 0x85EBCA6Bu)));
    }
    ticket = highest(ticket);
    if (ticket == 0) break;
    // Lavapipe runs this load once more after the break, so it must stay within bounds.
    const Rank pivot = rank_at(clamp(token_of(ticket), 0, arguments.vocabulary - 1));
    const bool stays = weight_above(pivot, by_mass) < goal;
    kept = stays ? pivot : kept;
    dropped = stays ? dropped : pivot;
  }
  return kept;
}

// -log(-log(u)). Near 1 the hardware's logarithm has too few digits, and the series is used.
float gumbel(float u) {
  const float gap = 1 - u;
  return -log(gap < 0.03 ? gap * (1 + gap * (0.5 + gap * (1.0 / 3 + gap * 0.25))) : -log(u));
}

int draw(Choice choice, Rank best, Rank own_best) {
  best_logit = logit_of(best);
  const bool is_limited = choice.top_k > 0 && choice.top_k < arguments.vocabulary;
  Rank last = 1;
  if (is_limited && choice.top_k <= threads) last = bound_for_top(choice.top_k, own_best);
  scan(last);
  memoryBarrierBuffer();
  barrier();
  candidate_count = gathered;
  [[dont_unroll]] for (int i = is_limited ? 0 : 1; i < (choice.top_p < 1 ? 2 : 1); ++i) {
    uint64_t goal = choice.top_k;
    if (i == 1) goal = uint64_t(float(weight_above(last - 1, true)) * max(choice.top_p, 0));
    last = last_kept(best, last, goal, i == 1);
  }
  Rank winner = 0;
  for (int i = thread_index(); i < candidate_count; i += threads) {
    const Rank rank = candidate(i);
    if (rank < last || (rank != best && mass_of(rank) < choice.min_p)) continue;
    const float score = rank == best ? 0 : (logit_of(rank) - best_logit) / choice.temperature;
    const float noise = gumbel(uniform_noise(choice.seed, choice.position, token_of(rank)));
    winner = max(winner, rank_of(isnan(score) ? noise : score + noise, token_of(rank)));
  }
  return token_of(highest(winner));
}

void main() {
  const Choice choice = ChoicesIn(arguments.choices).at[group_y()];
  if (choice.is_wanted == 0) return;
  logits = SharedWords(advanced(arguments.logits, group_y() * arguments.vocabulary, 4));
  candidates = SharedWords(advanced(arguments.candidates, group_y() * arguments.vocabulary, 4));
  for (int i = thread_index(); i < choice.adjustment_count; i += threads) {
    const Adjustment each = AdjustmentsIn(arguments.adjustments).at[choice.first_adjustment + i];
    const float logit = uintBitsToFloat(logits.at[each.token]);
    if (is_finite(logit)) logits.at[each.token] = floatBitsToUint(adjusted(logit, each, choice));
  }
  if (thread_index() == 0) gathered = 0;
  memoryBarrierBuffer();
  barrier();
  const Rank own_best = scan(0);
  const Rank best = highest(own_best);
  const int not_finite = -1;
  int token = best == ~0ul ? not_finite : token_of(best);
  if (token != not_finite && choice.temperature > 0) token = draw(choice, best, own_best);
  if (thread_index() == 0) Ints(arguments.tokens).at[group_y()] = token;
}
