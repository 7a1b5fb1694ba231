#include "engine/steering.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace ochre {
namespace {

bool has_penalties(const SamplerSettings& settings) {
  return settings.repeat_penalty != 1 || settings.presence_penalty != 0 || settings.frequency_penalty != 0;
}

// For each distance, how many of the text's last tokens also end that far before its end: the Z function, backwards.
std::vector<size_t> echo_lengths(std::span<const Token> text) {
  const auto back = text.rbegin();
  std::vector<size_t> lengths(text.size());
  for (size_t distance = 1, known = 0, reach = 0; distance < text.size(); ++distance) {
    size_t length = distance < reach ? std::min(lengths[distance - known], reach - distance) : 0;
    while (distance + length < text.size() && back[length] == back[distance + length]) ++length;
    lengths[distance] = length;
    if (distance + length <= reach) continue;
    known = distance;
    reach = distance + length;
  }
  return lengths;
}

}  // namespace

Steering::Steering(const GenerationOptions& options, const Tokenizer& tokenizer, std::span<const Token> prompt)
    : options_(&options),
      tokenizer_(&tokenizer),
      recent_limit_(!has_penalties(options.sampler) ? 0
                    : options.penalty_window < 0    ? SIZE_MAX
                                                    : options.penalty_window) {
  for (const auto [token, amount] : options.biases) adjustments_.try_emplace(token, token).first->second.bias += amount;
  for (const Token token : prompt) remember(token);
  if (options.grammar) constraint_.emplace(options.grammar);
}

bool Steering::push(Token token) {
  if (constraint_ && !constraint_->accept(token)) return false;
  remember(token);
  return true;
}

Sampling Steering::sampling(std::span<const Token> text) const {
  Sampling sampling{options_->sampler};
  std::map<Token, float> costs = repetition_costs(text);
  for (const auto& [token, adjustment] : adjustments_) {
    sampling.adjustments.push_back(adjustment);
    if (const auto cost = costs.extract(token)) sampling.adjustments.back().cost = cost.mapped();
  }
  for (const auto& [token, cost] : costs) sampling.adjustments.push_back({.token = token, .cost = cost});
  if (constraint_) sampling.allowed = [constraint = *constraint_]() mutable { return constraint.allowed(); };
  return sampling;
}

void Steering::remember(Token token) {
  if (recent_limit_ > 0) {
    recent_.push_back(token);
    ++adjustments_.try_emplace(token, token).first->second.count;
  }
  if (recent_.size() > recent_limit_) {
    const auto oldest = adjustments_.find(recent_.front());
    if (--oldest->second.count == 0 && oldest->second.bias == 0) adjustments_.erase(oldest);
    recent_.pop_front();
  }

  if (options_->dry.multiplier == 0) return;
  const size_t old_bytes = tail_.size();
  tail_ += text_of(token);
  ++unbroken_;
  size_t longest = 0;
  for (const std::string& breaker : options_->dry.breakers) {
    if (breaker.empty()) continue;
    if (tail_.find(breaker, old_bytes - std::min(old_bytes, breaker.size() - 1)) != std::string::npos) unbroken_ = 0;
    longest = std::max(longest, breaker.size());
  }
  tail_.erase(0, tail_.size() - std::min(tail_.size(), longest));
}

// A model's output matrix may be padded past its vocabulary.
std::string Steering::text_of(Token token) const {
  return token < tokenizer_->size() ? tokenizer_->piece(token, true) : "";
}

std::map<Token, float> Steering::repetition_costs(std::span<const Token> text) const {
  const DrySettings& dry = options_->dry;
  const auto allowed = static_cast<size_t>(std::max(dry.allowed_length, 0));
  if (dry.multiplier == 0 || unbroken_ < allowed) return {};
  if (dry.window >= 0) text = text.last(std::min<size_t>(text.size(), dry.window));

  const std::vector<size_t> echoes = echo_lengths(text);
  std::map<Token, size_t> longest;  // by the token that followed the echo
  for (size_t distance = 1; distance < text.size(); ++distance) {
    const size_t length = std::min(echoes[distance], unbroken_);
    if (length < allowed) continue;
    size_t& known = longest[text[text.size() - distance]];
    known = std::max(known, length);
  }
  std::map<Token, float> costs;
  for (const auto& [token, length] : longest) {
    const std::string piece = text_of(token);
    const auto breaks = [&](const std::string& each) { return !each.empty() && piece.find(each) != std::string::npos; };
    if (std::ranges::any_of(dry.breakers, breaks)) continue;
    costs[token] = dry.multiplier * std::pow(dry.base, static_cast<float>(length - allowed));
  }
  return costs;
}

}  // namespace ochre
