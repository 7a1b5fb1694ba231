#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "text/grammar/key_tracker.h"
#include "text/grammar/states.h"
#include "text/grammar/token_trie.h"

namespace ochre::gbnf {

// Finds the tokens that the automaton allows, but that complete a duplicate key or leave only duplicates to write.
class KeyFilter {
 public:
  KeyFilter(States& states, const TokenTrie& trie, Credit& credit) : states_(states), trie_(trie), credit_(credit) {}

  // Advances `tracker` over `text`, which the automaton accepts from `state`. Returns false if the text is rejected.
  bool advance(States::Id state, std::string_view text, KeyTracker& tracker);

  // Appends the tokens that are rejected because of the key that `tracker` is reading.
  void find_rejected_tokens(States::Id state, const KeyTracker& tracker, std::vector<Token>& rejected_tokens);

  // A key starts after the first node of `subtree`. Appends the tokens of `subtree` that this key may make invalid.
  // They depend only on the automaton state, so the caller caches them and tests each with advance().
  void find_candidate_tokens(std::span<const TokenTrie::Node> subtree, const KeyEvents& events,
                             std::vector<Token>& candidate_tokens) const;

 private:
  bool can_complete_unique_key(States::Id state, const KeyTracker& tracker);

  States& states_;
  const TokenTrie& trie_;
  Credit& credit_;
};

}  // namespace ochre::gbnf
