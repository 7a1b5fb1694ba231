#include "plan/sampling.h"

#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>
#include <numeric>
#include <set>

#include "plan/backend.h"
#include "support/files.h"

namespace ochre::test {
namespace {

using Floats = std::vector<float>;
using Tokens = std::set<Token>;

const std::vector<double> shares = {0.15, 0.4, 0.04, 0.3, 0.1, 0.01};
constexpr SamplerSettings unfiltered{.temperature = 1, .top_k = 0, .top_p = 1, .min_p = 0};

Floats logits_of_shares() {
  Floats logits(shares.size());
  for (size_t token = 0; token < shares.size(); ++token) logits[token] = std::log(shares[token]) + 7;
  return logits;
}

// A high temperature reaches everything that the filters leave, since they act before it.
Tokens reachable(int top_k, float top_p, float min_p, const Floats& logits = logits_of_shares()) {
  Tokens tokens;
  for (int position = 0; position < 300; ++position)
    tokens.insert(sample(logits, {{100, top_k, top_p, min_p}}, position));
  return tokens;
}

TEST(Sampler, GreedyTakesTheFirstOfTheLikeliest) {
  for (const float temperature : {0.0F, -1.0F}) EXPECT_EQ(sample(Floats{1, 3, 3, 2}, {{temperature}}, 0), 1);
}

TEST(Sampler, EachFilterKeepsWhatItShould) {
  EXPECT_EQ(reachable(0, 1, 0).size(), 6);
  EXPECT_EQ(reachable(99, 1, 0).size(), 6);
  EXPECT_EQ(reachable(1, 1, 0), (Tokens{1}));
  EXPECT_EQ(reachable(3, 1, 0), (Tokens{0, 1, 3}));
  EXPECT_EQ(reachable(2, 1, 0, {5, 5, 5, 5}), (Tokens{0, 1}));
  EXPECT_EQ(reachable(0, 0, 0), (Tokens{1}));
  EXPECT_EQ(reachable(0, 0.69F, 0), (Tokens{1, 3}));
  EXPECT_EQ(reachable(0, 0.71F, 0), (Tokens{0, 1, 3}));
  EXPECT_EQ(reachable(0, 1, 0.24F), (Tokens{0, 1, 3, 4}));
  EXPECT_EQ(reachable(0, 1, 0.26F), (Tokens{0, 1, 3}));
  EXPECT_EQ(reachable(0, 1, 1), (Tokens{1}));
}

TEST(Sampler, TopPCountsWithinTopKAndBeforeMinP) {
  EXPECT_EQ(reachable(3, 0.8F, 0), (Tokens{1, 3}));        // 0.7 of 0.85
  EXPECT_EQ(reachable(0, 0.8F, 0.3F), (Tokens{0, 1, 3}));  // min-p first would give the line above
}

TEST(Sampler, PenaltiesLowerRecentTokensBeforeTheFilters) {
  const SamplerSettings settings{.top_k = 1, .repeat_penalty = 2, .presence_penalty = 0.5F, .frequency_penalty = 0.25F};
  EXPECT_EQ(adjusted(8, {.count = 3}, settings), 2.75F);
  EXPECT_EQ(adjusted(-8, {.count = 1}, settings), -16.75F);
  EXPECT_EQ(adjusted(8, {.bias = 2, .count = 3, .cost = 1}, settings), 2.75F);
  EXPECT_EQ(sample(Floats{8, 2.7F}, {settings, {{.token = 0, .count = 3}}}, 0), 0);
  EXPECT_EQ(sample(Floats{8, 2.8F}, {settings, {{.token = 0, .count = 3}}}, 0), 1);
}

TEST(Sampler, AMaskOutranksEveryBias) {
  const std::vector<uint32_t> mask = {0b110};
  Sampling sampling{unfiltered, {{0, FLT_MAX}, {1, -INFINITY}}, [&] { return std::span(mask); }};
  for (int position = 0; position < 50; ++position) EXPECT_EQ(sample(Floats{9, 9, 1, 9}, sampling, position), 2);
  sampling.adjustments.push_back({2, -INFINITY});
  for (int position = 0; position < 50; ++position)
    EXPECT_TRUE(Tokens({1, 2}).contains(sample(Floats{9, 9, 1, 9}, sampling, position)));
}

TEST(Sampler, ExtremeValuesStillGiveTheLikeliestToken) {
  SamplerSettings settings = unfiltered;
  EXPECT_EQ(sample(Floats{-FLT_MAX, FLT_MAX, 0}, {settings}, 0), 1);
  settings.temperature = 1e-44F;
  EXPECT_EQ(sample(Floats{1, 2, 1.5F}, {settings}, 0), 1);
  settings.repeat_penalty = 0;
  EXPECT_EQ(sample(Floats{1, 2, 1.5F}, {settings, {{.token = 2, .count = 1}}}, 0), 2);
}

TEST(Sampler, DrawsFromTheSoftmaxOverSeedsAndOverPositions) {
  constexpr int draws = 40000;
  const Floats logits = logits_of_shares();
  for (const float temperature : {0.7F, 1.0F, 2.0F}) {
    std::vector<double> expected = shares;
    for (double& share : expected) share = std::pow(share, 1 / temperature);
    const double total = std::accumulate(expected.begin(), expected.end(), 0.0);
    for (const bool by_seed : {false, true}) {
      Sampling sampling{unfiltered};
      sampling.settings.temperature = temperature;
      std::vector<int> counts(shares.size());
      for (int draw = 0; draw < draws; ++draw) {
        sampling.settings.seed = by_seed ? draw : 5;
        ++counts[sample(logits, sampling, by_seed ? 5 : draw)];
      }
      double chi_square = 0;
      for (size_t token = 0; token < counts.size(); ++token) {
        const double mean = draws * expected[token] / total;
        chi_square += std::pow(counts[token] - mean, 2) / mean;
      }
      EXPECT_LT(chi_square, 25.7) << temperature;  // exceeded once in 10,000 at five degrees of freedom
    }
  }
}

TEST(Sampler, ADrawDependsOnlyOnTheSeedAndThePosition) {
  const Floats even(10);
  const auto draw = [&](uint32_t seed, int position) {
    Sampling sampling{unfiltered};
    sampling.settings.seed = seed;
    return sample(even, sampling, position);
  };
  std::vector<Token> forward(2000);
  for (int position = 0; position < 2000; ++position) forward[position] = draw(1, position);
  int same_with_next_seed = 0;
  int same_when_shifted = 0;
  for (int position = 1999; position > 0; --position) {
    ASSERT_EQ(draw(1, position), forward[position]);
    same_with_next_seed += draw(2, position) == forward[position];
    same_when_shifted += draw(2, position - 1) == forward[position];
  }
  // Chance gives 200, with a deviation of 13.
  EXPECT_NEAR(same_with_next_seed, 200, 60);
  EXPECT_NEAR(same_when_shifted, 200, 60);
}

TEST(Deliver, AppendsWhatARowWantsAndRefusesWhatIsNotFinite) {
  const Sampling greedy{{.temperature = 0}};
  Output output;
  deliver({.want = Want::logits}, Floats{1, 2}, output);
  deliver({.want = Want::token, .sampling = &greedy}, Floats{3, 4}, output);
  for (const float bad : {NAN, INFINITY, -INFINITY}) {
    EXPECT_TRUE(fails_with("position 9 are not finite", [&] {
      deliver({.position = 9, .want = Want::token, .sampling = &greedy}, Floats{1, bad}, output);
    }));
  }
  EXPECT_EQ(output.logits, (Floats{1, 2}));
  EXPECT_EQ(output.tokens, std::vector<Token>{1});
}

}  // namespace
}  // namespace ochre::test
