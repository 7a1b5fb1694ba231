#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/generation_options.h"
#include "plan/sampling.h"
#include "text/grammar/grammar.h"
#include "text/tokenizer.h"

namespace ochre {

// Turns the options and the text so far into the rules of the next draw: biases, penalties, DRY and the grammar.
// A copy can run ahead over guesses. The options and the tokenizer must outlive it.
class Steering {
 public:
  Steering(const GenerationOptions& options, const Tokenizer& tokenizer, std::span<const Token> prompt);

  // Adds a generated token. False, with nothing changed, if the grammar forbids it.
  bool push(Token token);
  // For the token after `text`, which is the prompt and all that was pushed.
  Sampling sampling(std::span<const Token> text) const;

 private:
  void remember(Token token);
  std::string text_of(Token token) const;
  // By token, the DRY penalty for extending a repetition.
  std::map<Token, float> repetition_costs(std::span<const Token> text) const;

  const GenerationOptions* options_;
  const Tokenizer* tokenizer_;
  std::map<Token, Adjustment> adjustments_;  // biases, and the counts of `recent_`
  std::deque<Token> recent_;
  size_t recent_limit_;
  size_t unbroken_ = 0;  // tokens since the last of DRY's breakers
  std::string tail_;     // the last bytes, in which a breaker may have begun
  std::optional<Constraint> constraint_;
};

}  // namespace ochre
