#include "plan/sampling.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace ochre {
namespace {

struct Candidate {
  float logit;
  Token token;
};

bool ranks_before(const Candidate& a, const Candidate& b) {
  return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
}

// Keeps the shortest head of the sorted candidates that holds `top_p` of their probability.
void keep_top_p(std::vector<Candidate>& candidates, float top_p) {
  const auto mass = [best = candidates.front().logit](const Candidate& one) { return std::exp(one.logit - best); };
  double total = 0;
  for (const Candidate& candidate : candidates) total += mass(candidate);
  size_t kept = 1;
  for (double held = 1; kept < candidates.size() && held < top_p * total; ++kept) held += mass(candidates[kept]);
  candidates.resize(kept);
}

}  // namespace

Token sample(std::span<const float> logits, const Sampling& sampling, int position) {
  const SamplerSettings& settings = sampling.settings;
  std::vector<Candidate> candidates(logits.size());
  for (Token token = 0; token < std::ssize(logits); ++token) candidates[token] = {logits[token], token};
  if (sampling.allowed) {
    const std::span<const uint32_t> words = sampling.allowed();
    for (auto& [logit, token] : candidates) {
      if (token / 32 >= std::ssize(words) || (words[token / 32] >> token % 32 & 1) == 0) logit = masked_logit;
    }
  }
  for (const Adjustment& each : sampling.adjustments) {
    candidates[each.token].logit = adjusted(candidates[each.token].logit, each, settings);
  }
  if (settings.temperature <= 0) return std::ranges::min_element(candidates, ranks_before)->token;

  if (settings.top_k > 0 && settings.top_k < std::ssize(candidates)) {
    std::ranges::partial_sort(candidates, candidates.begin() + settings.top_k, ranks_before);
    candidates.resize(settings.top_k);
  } else {
    std::ranges::sort(candidates, ranks_before);
  }
  if (settings.top_p < 1) keep_top_p(candidates, settings.top_p);

  const float best = candidates.front().logit;
  Candidate winner{-FLT_MAX, candidates.front().token};
  for (const auto [logit, token] : candidates) {
    if (std::exp(logit - best) < settings.min_p) break;
    const float noise = -std::log(-std::log(uniform_noise(settings.seed, position, token)));
    winner = std::min(winner, {(logit - best) / settings.temperature + noise, token}, ranks_before);
  }
  return winner.token;
}

}  // namespace ochre
