#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "text/grammar/key_tracker.h"
#include "text/grammar/token_trie.h"
#include "text/tokenizer.h"

namespace ochre {

namespace gbnf {
class Matcher;
class StackSets;

// A state of a grammar. It keeps its stacks alive, so it outlasts the flushing of the grammar's cache.
struct Place {
  std::shared_ptr<const StackSets> sets;
  uint32_t state = 0;
  // The work that the answer may still cause. Copies share it, since a copy may be what computes the answer's masks.
  std::shared_ptr<int64_t> credit;
  KeyTracker keys;
};
}  // namespace gbnf

// A GBNF grammar over a vocabulary, with what has been learnt about its states. It may be made on any thread, and is
// then used by one thread alone, for any number of answers.
class Grammar {
 public:
  static constexpr size_t default_cache_bytes = size_t{16} << 20;

  // Control tokens are never allowed, except the `spelled` ones, which match as their text, and those that the grammar
  // names. Bad GBNF is an Error. What has been learnt is forgotten whenever it passes `cache_bytes`.
  Grammar(std::string_view gbnf, std::shared_ptr<const TokenTrie> trie, std::vector<Token> spelled = {},
          size_t cache_bytes = default_cache_bytes);
  ~Grammar();

  size_t cached_bytes() const;

 private:
  friend class Constraint;
  std::unique_ptr<gbnf::Matcher> matcher_;
};

// How far one answer has come in a grammar. Cheap to copy, and a copy stays valid. Any thread may make or destroy one.
// Any other call throws a DeadEnd if the grammar proves too ambiguous to follow; other answers are unharmed.
class Constraint {
 public:
  explicit Constraint(std::shared_ptr<Grammar> grammar);

  // Bit `t % 32` of word `t / 32` is set if token t may come next; end tokens may once the text is complete. Never all
  // zero: a dead end is an Error. Valid until the next call on any constraint of this grammar.
  std::span<const uint32_t> allowed();
  // Advances past the token if it is allowed, and otherwise changes nothing. Cheap: it computes no mask.
  bool accept(Token token);
  // Whether the text may end here.
  bool complete();

 private:
  std::shared_ptr<Grammar> grammar_;
  gbnf::Place place_;
};

}  // namespace ochre
