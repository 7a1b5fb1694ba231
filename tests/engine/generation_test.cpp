#include "engine/generation.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "engine/steering.h"
#include "support/files.h"
#include "support/models.h"

namespace ochre {
namespace {

constexpr Token end_token = 300;

class Generating : public testing::Test {
 protected:
  Engine start(int context = 512) const { return {file, {.device = "cpu", .context = context, .batch_rows = 4}}; }

  // The tokens that follow the prompt in the sequence: every one drawn but the last.
  std::vector<Token> fed(const Engine& engine) const {
    return {engine.tokens(0).begin() + std::ssize(prompt), engine.tokens(0).end()};
  }

  test::TemporaryFolder folder;
  gguf::File file = test::write_model(folder / "model.gguf", {});
  Tokenizer tokenizer{file.metadata};
  std::vector<Token> prompt = {1, 2, 3, 2, 5, 6, 2, 8, 9, 10};
  GenerationOptions options{.max_tokens = 20, .ban_end = true};
};

TEST_F(Generating, DrawsWhatThePlainSamplerDrawsFromTheRecentTokens) {
  options.sampler = {.temperature = 0.5F, .repeat_penalty = 1.2F, .frequency_penalty = -0.4F, .seed = 3};
  for (const int window : {0, 1, 5, -1}) {
    for (const bool ban_end : {false, true}) {
      options.penalty_window = window;
      options.ban_end = ban_end;
      Engine engine = start();
      generate(engine, tokenizer, 0, prompt, options);
      ASSERT_GT(fed(engine).size(), 5U);

      Engine plain = start();
      std::vector<float> logits = plain.append(0, prompt, Phase::prompt, Want::logits).logits;
      for (const Token token : fed(engine)) {
        const std::span<const Token> so_far = plain.tokens(0);
        std::map<Token, int> counts;
        for (const Token recent : window < 0 ? so_far : so_far.last(window)) ++counts[recent];
        Sampling sampling{options.sampler};
        for (const auto& [recent, count] : counts) sampling.adjustments.push_back({.token = recent, .count = count});
        if (ban_end) logits[end_token] = -1000;
        ASSERT_EQ(token, sample(logits, sampling, static_cast<int>(so_far.size()) - 1)) << "window " << window;
        logits = plain.append(0, {&token, 1}, Phase::decode, Want::logits).logits;
      }
    }
  }
}

TEST_F(Generating, StopsAtAnEndTokenUnlessItIsBanned) {
  // A reward for repeating the prompt makes its only token, the end token, the likeliest.
  prompt = {end_token};
  options.sampler = {.temperature = 0, .presence_penalty = -100};
  Engine engine = start();
  EXPECT_EQ(generate(engine, tokenizer, 0, prompt, options).generated_tokens, 20);

  options.ban_end = false;
  const Generation ended = generate(engine, tokenizer, 0, prompt, options);
  EXPECT_EQ(ended.stop, Stop::end_token);
  EXPECT_EQ(ended.generated_tokens, 1);
  EXPECT_EQ(ended.text, "");
  options.special = true;
  EXPECT_EQ(generate(engine, tokenizer, 0, prompt, options).text, "<|endoftext|>");
}

TEST_F(Generating, StopsAtTheLimitOrWhenTheContextIsFull) {
  Engine engine = start(16);
  for (const auto& [limit, count, stop] :
       {std::tuple{0, 0, Stop::limit}, {1, 1, Stop::limit}, {7, 7, Stop::limit}, {-1, 7, Stop::context_full}}) {
    options.max_tokens = limit;
    const Generation result = generate(engine, tokenizer, 0, prompt, options);
    EXPECT_EQ(result.generated_tokens, count);
    EXPECT_EQ(result.stop, stop);
  }
}

TEST_F(Generating, RefusesAPromptThatCannotRunAndKeepsTheSequence) {
  Engine engine = start(16);
  generate(engine, tokenizer, 0, prompt, options);
  const std::vector<Token> long_prompt(17, 4);
  EXPECT_TRUE(test::fails_with("has 17 tokens", [&] { generate(engine, tokenizer, 0, long_prompt, options); }));
  EXPECT_TRUE(test::fails_with("is empty", [&] { generate(engine, tokenizer, 0, {}, options); }));
  EXPECT_EQ(engine.tokens(0).size(), 16U);
}

TEST_F(Generating, ReusesTheCommonPrefixWithoutChangingTheAnswer) {
  Engine engine = start();
  const Generation first = generate(engine, tokenizer, 0, prompt, options);
  const Generation again = generate(engine, tokenizer, 0, prompt, options);
  EXPECT_EQ(std::pair(first.cached_tokens, first.prompt_tokens), std::pair(0, 10));
  EXPECT_EQ(std::pair(again.cached_tokens, again.prompt_tokens), std::pair(9, 1));
  EXPECT_EQ(again.text, first.text);

  prompt[6] = 77;
  const Generation edited = generate(engine, tokenizer, 0, prompt, options);
  Engine fresh = start();
  EXPECT_EQ(edited.cached_tokens, 6);
  EXPECT_EQ(edited.text, generate(fresh, tokenizer, 0, prompt, options).text);
}

TEST_F(Generating, CanBeCancelledBeforeAnyBatchAndTakenUpAgain) {
  Engine whole = start();
  const std::string expected = generate(whole, tokenizer, 0, prompt, options).text;
  for (int batches = 0; batches < 8; ++batches) {
    Engine engine = start();
    int asked = 0;
    std::string streamed;
    const GenerationListener listener{[&](std::string_view text) { streamed += text; },
                                      [&] { return asked++ == batches; }};
    const Generation result = generate(engine, tokenizer, 0, prompt, options, listener);
    EXPECT_EQ(result.stop, Stop::cancelled);
    EXPECT_EQ(result.generated_tokens, std::max(0, batches - 2));  // the prompt is three batches
    EXPECT_EQ(streamed, result.text);
    EXPECT_TRUE(expected.starts_with(streamed));
    EXPECT_EQ(generate(engine, tokenizer, 0, prompt, options).text, expected);
  }
}

// The definition, by search: a token costs more for each token of the repetition that it would extend.
TEST_F(Generating, DryPenalisesTheLongestRepetitionSinceABreaker) {
  std::mt19937 random(1);
  int penalised = 0;
  for (int turn = 0; turn < 400; ++turn) {
    options.dry = {.multiplier = 0.5F, .base = 2, .allowed_length = 1 + turn % 3, .window = turn % 2 == 0 ? -1 : 20};
    std::vector<Token> text(1 + random() % 60);
    std::ranges::generate(text, [&] { return random() % 20 == 0 ? ':' : 'a' + random() % 2; });
    const int end = static_cast<int>(text.size());
    const int first = options.dry.window < 0 ? 0 : std::max(0, end - options.dry.window);
    std::map<Token, float> expected;
    for (int next = first; next < end; ++next) {
      int length = 0;
      while (next - length > first && text[next - length - 1] == text[end - length - 1] &&
             text[end - length - 1] != ':')
        ++length;
      if (length < options.dry.allowed_length || text[next] == ':') continue;
      expected[text[next]] = std::max(expected[text[next]], std::ldexp(0.5F, length - options.dry.allowed_length));
    }
    std::map<Token, float> found;
    for (const Adjustment& each : Steering(options, tokenizer, text).sampling(text).adjustments)
      found[each.token] = each.cost;
    ASSERT_EQ(found, expected) << turn;
    penalised += !found.empty();
  }
  EXPECT_GT(penalised, 100);
}

TEST_F(Generating, BiasesAddUpAndAGrammarOverridesThem) {
  Engine engine = start();
  options.max_tokens = 3;
  options.biases = {{'a', 60}, {'b', 100}, {'a', 60}};
  EXPECT_EQ(generate(engine, tokenizer, 0, prompt, options).text, "aaa");
  options.biases.push_back({'a', -INFINITY});
  EXPECT_EQ(generate(engine, tokenizer, 0, prompt, options).text, "bbb");
  options.max_tokens = 9;
  options.ban_end = false;
  options.grammar = std::make_shared<Grammar>(R"(root ::= "a" [bc] "d")", std::make_shared<TokenTrie>(tokenizer, 301));
  const Generation held = generate(engine, tokenizer, 0, prompt, options);
  EXPECT_EQ(held.text, "abd");
  EXPECT_EQ(held.stop, Stop::end_token);
}

TEST_F(Generating, EndsBeforeAStopStringAndReleasesAFalseStart) {
  Engine engine = start();
  options.grammar =
      std::make_shared<Grammar>(R"(root ::= "one, two, three")", std::make_shared<TokenTrie>(tokenizer, 301));
  options.ban_end = false;
  options.stops = {"three!", "o, t"};
  const Generation stopped = generate(engine, tokenizer, 0, prompt, options);
  EXPECT_EQ(std::tuple(stopped.text, stopped.stop, stopped.stop_string),
            std::tuple("one, tw", Stop::stop_string, "o, t"));
  options.stops.pop_back();
  EXPECT_EQ(generate(engine, tokenizer, 0, prompt, options).text, "one, two, three");
}

}  // namespace
}  // namespace ochre
