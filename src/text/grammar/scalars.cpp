#include "text/grammar/scalars.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <tuple>

#include "text/grammar/formats.h"
#include "text/grammar/regex.h"

namespace ochre::gbnf {
namespace {

// An integer may have 256 bits. The limit ends a model's runaway digits, and keeps any number within a double's range.
constexpr int whole_digits = 78;
constexpr int multiple_whole_digits = 40;  // each digit takes a state for each remainder
constexpr size_t max_bound_digits = 400;
// So few survive the trip through a double, and therefore no rounding carries a number across its bound.
constexpr int significant_digits = 15;
constexpr int max_step_units = 256;
constexpr int max_step_decimals = 9;

// An escaped surrogate comes only in a pair, which counts as one character.
std::string any_character(RuleBook& book) {
  const std::string unicode =
      book.add(R"(([0-9a-cA-CefEF] [0-9a-fA-F] | [dD] [0-7] | [dD] [89abAB] [0-9a-fA-F]{2} "\\u" [dD] [c-fC-F]))"
               R"( [0-9a-fA-F]{2})");
  return book.add(R"([^"\\\x00-\x1F] | "\\" (["\\/bfnrt] | "u" )" + unicode + ")");
}

// The characters as JSON spells them, each in one way.
std::string spelling(RuleBook& book, const Characters& set) {
  static const Characters escaped = {{0, 0x1F}, {'"', '"'}, {'\\', '\\'}};
  const Characters plain = intersection(set, complement(escaped));
  if (plain == set && set.size() == 1 && set[0].second < 0x80) return class_text(set);
  Characters letters;
  std::array<Characters, 2> last_digits;  // of \u000X and of \u001X
  for (const auto& [first, last] : intersection(set, escaped)) {
    for (char32_t code = first; code <= last; ++code) {
      const size_t known = std::u32string_view(U"\"\\\b\f\n\r\t").find(code);
      const bool lettered = known != std::u32string_view::npos;
      const char32_t mark = lettered ? U"\"\\bfnrt"[known] : U"0123456789abcdef"[code % 16];
      (lettered ? letters : last_digits.at(code / 16)).emplace_back(mark, mark);
    }
  }
  std::string ways = plain.empty() ? "" : class_text(plain);
  if (!letters.empty()) add_alternative(ways, R"("\\" )" + class_text(normalized(letters)));
  for (size_t high = 0; high < last_digits.size(); ++high) {
    if (last_digits[high].empty()) continue;
    add_alternative(ways, std::format(R"("\\u00{}" {})", high, class_text(normalized(last_digits[high]))));
  }
  return book.add(ways);
}

std::string automaton_rule(RuleBook& book, const Automaton& automaton, bool is_raw) {
  if (automaton.states.empty()) return "";
  std::vector<std::string> names(automaton.states.size()), sets(automaton.sets.size());
  for (std::string& name : names) name = book.reserve();
  for (size_t at = 0; at < names.size(); ++at) {
    std::string ways = automaton.states[at].accepts ? "\"\"" : "";
    for (const auto& [set, to] : automaton.states[at].edges) {
      if (sets[set].empty())
        sets[set] = is_raw ? book.add(class_text(automaton.sets[set])) : spelling(book, automaton.sets[set]);
      add_alternative(ways, sets[set] + " " + names[to]);
    }
    book.define(names[at], ways);
    if (automaton.states[at].edges.empty()) book.finite_string_rules.insert(names[0]);
  }
  return names[0];
}

std::string make_string_rule(RuleBook& book, const StringDemands& demands) {
  const std::string& terminator = demands.raw_terminator;
  const auto write_matching = [&](std::vector<Pattern> patterns) {
    if (!terminator.empty()) patterns.push_back({escape_pattern(terminator), true});
    const Automaton automaton = Automaton::of(patterns, book.pattern_work);
    return automaton_rule(book, automaton.with_length(demands.min, demands.max, book.pattern_work),
                          demands.is_raw || !terminator.empty());
  };
  std::vector<Pattern> patterns = demands.patterns;
  for (const std::string& format : demands.formats) patterns.push_back({get_format_pattern(format)});
  if (patterns.empty()) {
    const std::string character =
        terminator.empty() ? any_character(book) : "@except(" + literal_text(terminator) + ")";
    const std::string max = demands.max == unbounded ? "" : std::to_string(demands.max);
    std::string repetition = book.add(std::format("{}{{{},{}}}", character, demands.min, max));
    if (demands.max != unbounded) book.finite_string_rules.insert(repetition);
    return repetition;
  }
  std::string rule = write_matching(patterns);
  if (!rule.empty() || demands.formats.empty() || demands.patterns.empty()) return rule;
  // zod describes a time without a zone by the format and a pattern that contradicts it. The pattern then decides.
  if (demands.formats.size() > 1 || !demands.formats.begin()->ends_with("time")) return "";
  return write_matching(demands.patterns);
}

// Writes a rule for each point in the reading of a number, digit by digit. Equal rules fall together in the book.
class NumberWriter {
 public:
  NumberWriter(RuleBook& book, const NumberDemands& demands) : book_(book), step_(demands.step), whole_(demands.whole) {
    if (demands.min) limits_.push_back({demands.min->value, 1, demands.min->exclusive});
    if (demands.max) limits_.push_back({demands.max->value, -1, demands.max->exclusive});
    for (const Limit& limit : limits_) {
      if (limit.digits.whole.size() > max_bound_digits)
        throw Unenforceable("a bound has more than {} digits", max_bound_digits);
      max_whole_ = std::max<int>(max_whole_, limit.digits.whole.size() + 1);
      telling_decimals_ = std::max<int>(telling_decimals_, limit.digits.fraction.size());
    }
    if (step_) telling_decimals_ = std::max(telling_decimals_, step_->decimals);
  }

  std::string rule() {
    std::string ways = from({});
    if (const std::string negative = from({.negative = true}); !negative.empty()) {
      add_alternative(ways, "\"-\" " + negative);
    }
    return ways.empty() ? "" : book_.add(ways);
  }

 private:
  struct Limit {
    Decimal digits;
    int side;  // on which a number must lie
    bool exclusive;
  };
  struct Reading {
    bool negative = false, zero = true, pointed = false;
    int digits = 0;              // since the start or the point, as far as the count matters
    int room = 0;                // after the point: the digits that may still come
    std::array<int, 2> order{};  // of the digits so far against each limit's: -1, 0 or 1
    int remainder = 0;

    auto operator<=>(const Reading&) const = default;
  };

  std::optional<Reading> after_digit(Reading reading, int digit) const {
    const bool full = reading.pointed ? reading.room == 0 || (step_ && reading.digits == step_->decimals)
                                      : reading.digits == max_whole_ || (reading.digits > 0 && reading.zero);
    if (full) return std::nullopt;
    for (size_t i = 0; i < limits_.size(); ++i) {
      const std::string& digits = reading.pointed ? limits_[i].digits.fraction : limits_[i].digits.whole;
      const bool beyond = std::cmp_greater_equal(reading.digits, digits.size());
      if (reading.order[i] == 0)
        reading.order[i] = std::clamp(digit - (beyond ? 0 : digits[reading.digits] - '0'), -1, 1);
      if (!beyond || reading.pointed) continue;
      if (limits_[i].side == (reading.negative ? 1 : -1)) return std::nullopt;  // the magnitude is past this limit
      reading.order[i] = 1;
    }
    reading.zero = reading.zero && digit == 0;
    if (reading.pointed && !(reading.zero && reading.digits < telling_decimals_)) --reading.room;
    reading.digits = reading.pointed ? std::min(reading.digits + 1, telling_decimals_) : reading.digits + 1;
    if (step_) reading.remainder = (reading.remainder * 10 + digit) % step_->units;
    return reading;
  }

  Reading after_point(Reading reading) const {
    for (size_t i = 0; i < limits_.size(); ++i) {
      if (std::cmp_less(reading.digits, limits_[i].digits.whole.size())) reading.order[i] = -1;
    }
    reading.room = std::max(0, significant_digits - (reading.zero ? 0 : reading.digits));
    reading.pointed = true;
    reading.digits = 0;
    return reading;
  }

  bool may_end(Reading reading) const {
    if (reading.digits == 0 || (reading.negative && reading.zero)) return false;
    if (!reading.pointed) reading = after_point(reading);
    for (size_t i = 0; i < limits_.size(); ++i) {
      const Limit& limit = limits_[i];
      int order = reading.order[i];
      if (order == 0 && std::cmp_less(reading.digits, limit.digits.fraction.size())) order = -1;
      if (reading.negative != limit.digits.negative) order = 1;
      if (reading.negative) order = -order;
      if (order == 0 ? limit.exclusive : order != limit.side) return false;
    }
    for (int i = reading.digits; step_ && i < step_->decimals; ++i) {
      reading.remainder = reading.remainder * 10 % step_->units;
    }
    return reading.remainder == 0;
  }

  std::string from(const Reading& reading) {
    if (const auto known = rules_.find(reading); known != rules_.end()) return known->second;
    book_.pattern_work += 40;
    if (book_.pattern_work > max_pattern_work) throw Unenforceable("the numbers of this request need too many states");
    std::map<std::string, Characters> marks;  // by the rule that they lead to
    for (char32_t mark = '0'; mark <= '9'; ++mark) {
      if (const auto next = after_digit(reading, mark - '0')) marks[from(*next)].emplace_back(mark, mark);
    }
    if (!whole_ && !reading.pointed && reading.digits > 0) marks[from(after_point(reading))].emplace_back('.', '.');
    marks.erase("");
    std::string ways = may_end(reading) ? "\"\"" : "";
    for (const auto& [next, set] : marks) add_alternative(ways, class_text(normalized(set)) + " " + next);
    return rules_[reading] = ways.empty() ? "" : book_.add(ways);
  }

  RuleBook& book_;
  std::optional<NumberDemands::Step> step_;
  bool whole_;
  std::vector<Limit> limits_;
  int max_whole_ = step_ ? multiple_whole_digits : whole_digits;
  int telling_decimals_ = 1;
  std::map<Reading, std::string> rules_;
};

std::string make_number_rule(RuleBook& book, const NumberDemands& demands) {
  if (demands.min || demands.max || demands.step) return NumberWriter(book, demands).rule();
  const std::string integer = book.add(std::format(R"("-"? ("0" | [1-9] [0-9]{{0,{}}}))", whole_digits - 1));
  return demands.whole ? integer : book.add(integer + R"( ("." [0-9]{1,20})? ([eE] [-+]? [0-9]{1,2})?)");
}

// Failures are remembered too, as they cost the most.
std::string remembered(RuleBook& book, const std::string& key, const auto& make) {
  if (const auto known = book.scalars.find(key); known != book.scalars.end()) return known->second;
  if (const auto known = book.failures.find(key); known != book.failures.end())
    throw Unenforceable("{}", known->second);
  try {
    return book.scalars.emplace(key, make()).first->second;
  } catch (const Unenforceable& fault) {
    book.failures[key] = fault.what();
    throw;
  }
}

}  // namespace

bool NumberDemands::allows(const Decimal& value) const {
  if (whole && !value.fraction.empty()) return false;
  if (min && (min->exclusive ? value <= min->value : value < min->value)) return false;
  if (max && (max->exclusive ? value >= max->value : value > max->value)) return false;
  if (!step) return true;
  if (std::cmp_greater(value.fraction.size(), step->decimals)) return false;
  int remainder = 0;
  for (const char digit : value.whole + value.fraction + std::string(step->decimals - value.fraction.size(), '0')) {
    remainder = (remainder * 10 + digit - '0') % step->units;
  }
  return remainder == 0;
}

NumberDemands::Step step_of(const Decimal& multiple) {
  const std::string digits = multiple.whole + multiple.fraction;
  int units = 0;  // stays 0 on overflow
  std::from_chars(digits.data(), digits.data() + digits.size(), units);
  if (multiple.fraction.size() > max_step_decimals || units < 1 || units > max_step_units) {
    throw Unenforceable("its digits must make a number from 1 to {}, with at most {} decimals", max_step_units,
                        max_step_decimals);
  }
  return {units, static_cast<int>(multiple.fraction.size())};
}

std::string string_rule(RuleBook& book, const StringDemands& demands) {
  if (demands.min > demands.max) return "";
  std::string key = std::format("string {} {} {} {}", demands.min, demands.max, demands.is_raw, demands.raw_terminator);
  for (const std::string& format : demands.formats) key += " " + format;
  for (const auto& [text, negated] : demands.patterns) key += std::format(" {} {}:{}", negated, text.size(), text);
  return remembered(book, key, [&] { return make_string_rule(book, demands); });
}

std::string number_rule(RuleBook& book, const NumberDemands& demands) {
  std::string key = demands.whole ? "integer" : "number";
  for (const auto& bound : {demands.min, demands.max}) {
    key += bound ? std::format(" {} {}", bound->value.to_string(), bound->exclusive) : " none";
  }
  if (demands.step) key += std::format(" {} {}", demands.step->units, demands.step->decimals);
  return remembered(book, key, [&] { return make_number_rule(book, demands); });
}

}  // namespace ochre::gbnf
