#pragma once

#include <initializer_list>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "text/grammar/states.h"
#include "text/grammar/token_trie.h"

namespace ochre::gbnf {

constexpr size_t hash_entry_bytes = 96;  // about what an entry of a hash table takes

// Decides where the precomputed mask of a TokenTrie::Slice can replace a walk of its tokens.
class SliceAnalyzer {
 public:
  using State = States::Id;
  using ByteRanges = std::initializer_list<std::pair<uint8_t, uint8_t>>;

  SliceAnalyzer(States& states, const TokenTrie& trie, Credit& credit)
      : states_(states), trie_(trie), credit_(credit) {}

  // The n for which any n characters of the slice's alphabet are taken and no more are, if there is one.
  std::optional<int> find_run_length(State state, size_t slice_number);

  void clear();  // together with the States
  size_t get_cached_bytes() const { return cached_bytes_; }

 private:
  // Where the characters of a slice's alphabet lead from one state.
  struct Spread {
    std::vector<State> states;
    bool refuses = false;  // some character
  };

  void spread_over(State state, ByteRanges encoding, Spread& spread);
  const Spread& spread_of(State state, size_t slice_number);

  States& states_;
  const TokenTrie& trie_;
  Credit& credit_;
  std::unordered_map<uint64_t, Spread> spreads_;  // by state and slice
  size_t cached_bytes_ = 0;
  std::vector<State> from_, to_;  // scratch
};

}  // namespace ochre::gbnf
