#include "engine/speculation.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "engine/generation.h"
#include "support/files.h"
#include "support/models.h"
#include "text/grammar/grammar.h"

namespace ochre {
namespace {

// Knows the true text, and makes the first `right` guesses of each round right and the next one wrong.
struct Oracle final : Drafter {
  Oracle(std::vector<Token> truth, int right) : truth(std::move(truth)), right(right) {}

  std::vector<Token> guess(int /*sequence*/, std::span<const Token> text, int most,
                           const Sampling& /*sampling*/) override {
    std::vector<Token> guesses(most);
    for (int i = 0; i < most; ++i) guesses[i] = (truth.at(text.size() + i) + (i == right ? 1 : 0)) % 301;
    return guesses;
  }

  std::vector<Token> truth;
  int right;
};

class Speculating : public testing::TestWithParam<const char*> {
 protected:
  struct Run {
    Generation result;
    std::vector<Token> sequence;
  };

  Run run(std::unique_ptr<Drafter> drafter = nullptr, int guesses = 3, int context = 256) {
    Speculation speculation{.guesses = guesses, .backs_off = false};
    if (drafter) speculation.drafters.push_back(std::move(drafter));
    Engine engine(file, {.device = "cpu", .context = context, .threads = 1, .guesses = guesses});
    Generation result = generate(engine, tokenizer, 0, prompt, options, {}, &speculation);
    return {std::move(result), {engine.tokens(0).begin(), engine.tokens(0).end()}};
  }

  // The plain text, continued well past the limit.
  std::vector<Token> truth() {
    const GenerationOptions kept = options;
    options.max_tokens += 20;
    std::vector<Token> tokens = run().sequence;
    options = kept;
    tokens.resize(256);
    return tokens;
  }

  static std::unique_ptr<Drafter> drafting(const gguf::File& model, int context = 256) {
    return make_model_drafter(std::make_unique<Engine>(
        model, EngineOptions{.device = "cpu", .context = context, .threads = 1, .guesses = most_guesses}));
  }

  test::TemporaryFolder folder;
  gguf::File file = test::write_model(folder / "model.gguf", {.architecture = GetParam()});
  Tokenizer tokenizer{file.metadata};
  std::vector<Token> prompt = {1, 2, 3, 2, 5, 6, 2, 8, 9, 10};
  GenerationOptions options{.sampler = {.seed = 5}, .max_tokens = 61, .ban_end = true};  // crosses a page
};

TEST_P(Speculating, EveryAcceptedCountGivesThePlainTokens) {
  const SamplerSettings samplers[] = {
      {.temperature = 0}, {.seed = 5}, {.repeat_penalty = 1.3F, .frequency_penalty = -0.5F, .seed = 6}};
  options.penalty_window = 4;
  for (const SamplerSettings& sampler : samplers) {
    options.sampler = sampler;
    const Run plain = run();
    const std::vector<Token> known = truth();
    for (int right = 0; right <= 5; ++right) {
      const Run guessed = run(std::make_unique<Oracle>(known, right), 5);
      EXPECT_EQ(guessed.sequence, plain.sequence) << right;
      EXPECT_EQ(guessed.result.text, plain.result.text) << right;
      EXPECT_EQ(guessed.result.drafts.accepted, 60 / (right + 1) * right);
    }
  }
}

TEST_P(Speculating, KeepsThePlainTokensUnderAGrammarAndDry) {
  options.grammar =
      std::make_shared<Grammar>(R"(root ::= ([a-c] [0-2])+)", std::make_shared<TokenTrie>(tokenizer, 301));
  options.dry.multiplier = 2;
  const Run plain = run();
  const std::vector<Token> known = truth();
  for (const int right : {0, 2, 5}) {
    const Run guessed = run(std::make_unique<Oracle>(known, right), 5);
    EXPECT_EQ(guessed.sequence, plain.sequence) << right;
    EXPECT_EQ(guessed.result.drafts.accepted, 60 / (right + 1) * right);
  }
}

TEST_P(Speculating, StopsWherePlainDecodingStops) {
  const std::vector<Token> known = truth();
  for (int context = 10; context < 20; ++context) {
    const Run guessed = run(std::make_unique<Oracle>(known, 9), 4, context);
    EXPECT_EQ(guessed.result.stop, Stop::context_full);
    EXPECT_EQ(guessed.sequence, std::vector(known.begin(), known.begin() + context));
  }
  options.ban_end = false;
  options.sampler = {.temperature = 100, .top_k = 0, .top_p = 1, .min_p = 0};
  int ended_early = 0;
  for (; options.sampler.seed < 30; ++options.sampler.seed) {
    const Run plain = run();
    if (plain.result.stop != Stop::end_token) continue;
    ++ended_early;
    const Run guessed = run(drafting(file), most_guesses);
    EXPECT_EQ(guessed.result.stop, Stop::end_token);
    EXPECT_EQ(guessed.sequence, plain.sequence);
  }
  EXPECT_GT(ended_early, 1);
}

TEST_P(Speculating, AModelDraftingForItselfIsAlwaysRightEvenWhenSampling) {
  options.ban_end = false;
  const Run guessed = run(drafting(file));
  EXPECT_EQ(guessed.sequence, run().sequence);
  EXPECT_GT(guessed.result.drafts.guessed, 10);
  EXPECT_EQ(guessed.result.drafts.accepted, guessed.result.drafts.guessed);
}

TEST_P(Speculating, ADraftModelOfAnotherSizeChangesNothing) {
  options.sampler.repeat_penalty = 1.1F;
  for (const auto& [vocabulary, context] : {std::pair{301, 256}, {301, 20}, {301, 4}, {260, 256}, {600, 256}}) {
    const gguf::File other = test::write_model(folder / "other.gguf", {.vocabulary = vocabulary, .seed = 2});
    EXPECT_EQ(run(drafting(other, context)).sequence, run().sequence) << vocabulary << ' ' << context;
  }
}

TEST_P(Speculating, RefusesADraftModelWithOtherTokens) {
  const auto check = [&](int vocabulary) {
    require_same_vocabulary(file, tokenizer, test::write_model(folder / "other.gguf", {.vocabulary = vocabulary}));
  };
  check(400);
  EXPECT_TRUE(test::fails_with("it has 1000 tokens, not 301", [&] { check(1000); }));
  gguf::File renamed = file;
  const auto original = file.metadata.texts("tokenizer.ggml.tokens");
  std::vector<std::string> tokens(original.begin(), original.end());
  tokens[280] = "other";
  renamed.metadata.values.insert_or_assign("tokenizer.ggml.tokens", gguf::Value::texts(tokens));
  EXPECT_TRUE(
      test::fails_with("token 280 is 'other', not 'w280'", [&] { require_same_vocabulary(file, tokenizer, renamed); }));
}

// Attention alone, recurrent state, and a window.
INSTANTIATE_TEST_SUITE_P(Engine, Speculating, testing::Values("qwen3", "qwen35", "gemma3"),
                         [](const auto& architecture) { return std::string(architecture.param); });

TEST(Lookup, GuessesWhatFollowedTheLongestAndThenTheLatestMatch) {
  using Tokens = std::vector<Token>;
  const auto guess = [](const Tokens& text) { return make_lookup_drafter()->guess(0, text, 3, {}); };
  EXPECT_EQ(guess({7}), Tokens());
  EXPECT_EQ(guess({1, 2, 9, 1, 2}), Tokens());
  EXPECT_EQ(guess({1, 2, 3, 4, 5, 6, 1, 2, 3}), Tokens({4, 5, 6}));
  EXPECT_EQ(guess({1, 2, 3, 4, 1, 2, 3, 5, 6, 7, 1, 2, 3}), Tokens({5, 6, 7}));
  EXPECT_EQ(guess({7, 1, 2, 3, 4, 1, 2, 3, 5, 6, 7, 1, 2, 3}), Tokens({4, 1, 2}));
  EXPECT_EQ(guess({1, 2, 1, 2, 1}), Tokens({2, 1, 2}));
}

// The speed, as a multiple of plain decoding's, on a made-up machine where each guess costs `guess_cost` of a step.
double simulated_speed(DraftBudget& budget, double chance, double guess_cost, int most, int total = 4000) {
  std::mt19937 random(1);
  int tokens = 0;
  double seconds = 0;
  while (tokens < total) {
    const int guessed = budget.guesses(most);
    int accepted = 0;
    while (accepted < guessed && std::bernoulli_distribution(chance)(random)) ++accepted;
    budget.record(guessed, accepted, 1 + guessed * guess_cost);
    tokens += accepted + 1;
    seconds += 1 + guessed * guess_cost;
  }
  return tokens / seconds;
}

TEST(DraftBudget, LosesLittleAndFindsMostOfTheGain) {
  for (const double chance : {0.0, 0.1, 0.3, 0.5, 0.8, 0.95, 1.0}) {
    for (const double guess_cost : {0.02, 0.1, 0.3, 1.0, 3.0}) {
      double best = 1;
      double tokens = 1;
      for (int guessed = 1; guessed <= 8; ++guessed) {
        tokens += std::pow(chance, guessed);
        best = std::max(best, tokens / (1 + guessed * guess_cost));
      }
      DraftBudget budget;
      EXPECT_GT(simulated_speed(budget, chance, guess_cost, 8), std::max(0.98, 0.85 * best))
          << chance << ' ' << guess_cost;
    }
  }
}

// Such a drafter must first read every token that it missed.
TEST(DraftBudget, LosesLittleToADrafterThatIsSlowToCatchUp) {
  for (const double reading_cost : {0.002, 0.02, 0.2}) {
    DraftBudget budget;
    double seconds = 0;
    for (int tokens = 1, missed = 0; tokens <= 20000; ++tokens) {
      const int guessed = budget.guesses(3);
      const double cost = 1 + (guessed > 0 ? 0.3 * guessed + reading_cost * missed : 0);
      missed = guessed > 0 ? 0 : missed + 1;
      budget.record(guessed, 0, cost);
      seconds += cost;
      if (tokens >= 500) {
        ASSERT_LT(seconds, 1.03 * tokens) << reading_cost;
      }
    }
  }
}

TEST(DraftBudget, FollowsAChangeInTheText) {
  DraftBudget budget;
  EXPECT_GT(simulated_speed(budget, 0.9, 0.3, 4), 1.5);
  EXPECT_GT(simulated_speed(budget, 0, 0.3, 4, 1000), 0.97);
  EXPECT_GT(simulated_speed(budget, 0.9, 0.3, 4), 1.5);
}

}  // namespace
}  // namespace ochre
