#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/engine.h"
#include "text/tokenizer.h"

namespace ochre {

// Guesses how a text goes on. A wrong guess costs time, and changes no token.
class Drafter {
 public:
  virtual ~Drafter() = default;

  // Shows it a prompt before any guess is wanted, so that reading it counts as the prompt's work. With
  // `checkpoints`, a later text is likely to part from this one at its end.
  virtual void read(std::span<const Token> /*text*/, bool /*checkpoints*/) {}
  // At most `most` tokens. The model's `sequence` holds all of the text but its last token.
  // `sampling` is how the true next token will be drawn.
  virtual std::vector<Token> guess(int sequence, std::span<const Token> text, int most, const Sampling& sampling) = 0;
  // Discards all that it has kept from earlier requests. Called when the cache namespace changes, and after
  // std::bad_alloc.
  virtual void clear_cache() {}
  // The model of its own that it runs, if any.
  virtual const Engine* own_engine() const { return nullptr; }
};

// Finds the longest earlier occurrence of the text's ending, and guesses what followed it there.
std::unique_ptr<Drafter> make_lookup_drafter();

// Asks the model's own MTP layer, which the engine must have loaded.
std::unique_ptr<Drafter> make_head_drafter(Engine& engine);

// Runs a smaller model. It draws with the target's seed, so where the two nearly agree their random draws do too.
std::unique_ptr<Drafter> make_model_drafter(std::unique_ptr<Engine> draft);
// Throws an Error unless each token that both files have is the same text in both.
void require_same_vocabulary(const gguf::File& target, const Tokenizer& ours, const gguf::File& draft);

}  // namespace ochre
