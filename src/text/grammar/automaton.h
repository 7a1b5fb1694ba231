#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/characters.h"

namespace ochre::gbnf {

struct Pattern {
  std::string text;
  bool negated = false;
};

// A deterministic automaton over characters. It starts in state 0, and has no state if it accepts no text. What would
// be too large is Unenforceable. `work` counts the steps that all automata of one grammar have taken.
struct Automaton {
  struct Edge {
    int set, to;
  };
  struct State {
    bool accepts = false;
    std::vector<Edge> edges;
  };

  // The texts that satisfy all the patterns.
  static Automaton of(std::span<const Pattern> patterns, int64_t& work);
  // Those of `min` to `max` characters. If that takes too many states, the longest are left out.
  Automaton with_length(uint32_t min, uint32_t max, int64_t& work) const;
  bool accepts(std::string_view text) const;

  std::vector<State> states;
  std::vector<Characters> sets;
};

}  // namespace ochre::gbnf
