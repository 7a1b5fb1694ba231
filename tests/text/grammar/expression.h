#pragma once

#include <cstdint>
#include <format>
#include <random>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace ochre {

// An independent matcher: an expression tree, and the set of places at which each part of it can end.
struct Expression {
  enum class Kind : uint8_t { text, letters, rule, sequence, choice, repetition };
  using Ends = std::set<size_t>;

  static Expression random(std::mt19937& random, int depth, int rules) {
    Expression made = {static_cast<Kind>(random() % (depth == 0 ? 3 : 6))};
    for (size_t count = random() % 3; count > 0; --count) made.text += "abc"[random() % 3];
    made.min = random() % (made.kind == Kind::rule ? rules : 3);
    made.max = random() % 3 == 0 ? -1 : made.min + static_cast<int>(random() % 3);
    const size_t parts = made.kind == Kind::repetition ? 1 : made.kind >= Kind::sequence ? 2 + random() % 2 : 0;
    while (made.parts.size() < parts) made.parts.push_back(Expression::random(random, depth - 1, rules));
    return made;
  }

  std::string gbnf() const {
    if (kind == Kind::text) return '"' + text + '"';
    if (kind == Kind::letters) return '[' + text + ']';
    if (kind == Kind::rule) return std::format("r{}", min);
    std::string all = "(" + parts[0].gbnf();
    for (size_t i = 1; i < parts.size(); ++i) all += (kind == Kind::choice ? " | " : " ") + parts[i].gbnf();
    return all + (kind != Kind::repetition ? ")" : std::format("){{{},{}}}", min, max < 0 ? "" : std::to_string(max)));
  }

  Ends ends(const std::vector<Expression>& rules, std::string_view input, Ends starts) const {
    Ends found;
    if (starts.empty()) return found;
    if (kind == Kind::rule) return rules[min].ends(rules, input, starts);
    if (kind == Kind::repetition) {
      for (int round = 0; round <= (max < 0 ? min + static_cast<int>(input.size()) : max); ++round) {
        if (round >= min) found.insert(starts.begin(), starts.end());
        if (round != max) starts = parts[0].ends(rules, input, starts);
      }
      return found;
    }
    for (const Expression& part : parts) {
      if (kind == Kind::sequence) found = starts = part.ends(rules, input, starts);
      if (kind == Kind::choice) found.merge(part.ends(rules, input, starts));
    }
    for (const size_t at : starts) {
      if (kind == Kind::text && input.substr(at).starts_with(text)) found.insert(at + text.size());
      if (kind == Kind::letters && at < input.size() && text.find(input[at]) != std::string::npos) found.insert(at + 1);
    }
    return found;
  }

  Kind kind;
  std::string text;
  int min = 0, max = 0;  // `min` is also the rule
  std::vector<Expression> parts;
};

}  // namespace ochre
