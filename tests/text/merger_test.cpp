#include "text/merger.h"

#include <gtest/gtest.h>

#include <random>

namespace ochre {
namespace {

constexpr int token_count = 6;

// Rules are random, so a join may lead to a cheaper one, and many cost the same.
TEST(Merger, AlwaysTakesTheCheapestPairAndTheLeftmostOfThose) {
  std::mt19937 random(1);
  Merger merger;
  for (int trial = 0; trial < 200; ++trial) {
    Merger::Join rules[token_count][token_count];
    for (auto& row : rules) {
      for (Merger::Join& rule : row)
        rule = {static_cast<float>(random() % 7),
                random() % 3 == 0 ? static_cast<Token>(random() % token_count) : no_token};
    }
    std::vector<Token> expected(1 + random() % 700);
    for (size_t at = 0; at < expected.size(); ++at)
      merger.add(at, at + 1, expected[at] = static_cast<Token>(random() % token_count));
    const auto rule_at = [&](size_t at) { return rules[expected[at]][expected[at + 1]]; };
    while (true) {
      size_t best = expected.size();
      for (size_t at = 0; at + 1 < expected.size(); ++at) {
        if (rule_at(at).token != no_token && (best == expected.size() || rule_at(at).cost < rule_at(best).cost))
          best = at;
      }
      if (best == expected.size()) break;
      expected[best] = rule_at(best).token;
      expected.erase(expected.begin() + static_cast<ptrdiff_t>(best) + 1);
    }
    std::vector<Token> found;
    merger.run([&](const auto& left, const auto& right) { return rules[left.token][right.token]; },
               [&](const Merger::Symbol& symbol) { found.push_back(symbol.token); });
    ASSERT_EQ(found, expected) << trial;
  }
}

}  // namespace
}  // namespace ochre
