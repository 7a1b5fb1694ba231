#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/automaton.h"
#include "text/grammar/decimal.h"
#include "text/grammar/network.h"
#include "text/grammar/rule_book.h"

namespace ochre::gbnf {

struct StringDemands {
  uint32_t min = 0, max = unbounded;  // characters
  std::vector<Pattern> patterns;
  std::set<std::string> formats;  // each has a pattern in formats.h
  // Characters are spelled as in JSON unless one of these is set.
  bool is_raw = false;         // requires a pattern
  std::string raw_terminator;  // cannot occur in the string
};

struct NumberDemands {
  struct Bound {
    Decimal value;
    bool exclusive;
  };
  // A multiple of `units` / 10 ^ `decimals`.
  struct Step {
    int units = 1, decimals = 0;
  };

  bool allows(const Decimal& value) const;

  bool whole = false;
  std::optional<Bound> min, max;
  std::optional<Step> step;
};

// May be Unenforceable.
NumberDemands::Step step_of(const Decimal& multiple);

// The name of a rule for the strings (without their quotes) or numbers that meet the demands, or nothing if none does.
// May be Unenforceable.
std::string string_rule(RuleBook& book, const StringDemands& demands);
std::string number_rule(RuleBook& book, const NumberDemands& demands);

}  // namespace ochre::gbnf
