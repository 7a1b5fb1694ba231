// Going back in a sequence, for models that cannot simply cut their cache short.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "engine/generation.h"
#include "support/files.h"
#include "support/models.h"

namespace ochre::test {
namespace {

using Tokens = std::vector<Token>;

class Returning : public ::testing::TestWithParam<const char*> {
 protected:
  Engine load(EngineOptions options) const {
    options.device = "cpu";
    options.threads = 1;
    return {file, options};
  }

  Tokens text(int length) {
    Tokens tokens(length);
    std::ranges::generate(tokens, [&] { return random() % 300; });
    return tokens;
  }

  TemporaryFolder folder;
  gguf::File file = write_model(
      folder / "m.gguf", {.architecture = GetParam(), .width = 32, .feed_forward = 32, .heads = 2, .head_size = 32});
  std::mt19937 random{1};
};

// The CPU has one arithmetic for both phases, so every way to a text must give the same bits.
TEST_P(Returning, AnyHistoryGivesTheLogitsOfAFreshStart) {
  constexpr int context = 2500;
  Engine engine = load({.context = context, .sequences = 2, .batch_rows = 50, .guesses = 3, .checkpoints = 2});
  Engine fresh = load({.context = context});
  const Capacity capacity = engine.placement().cache.capacity();
  ASSERT_LT(capacity.window_pages, capacity.pages / 2);
  std::vector<std::pair<int, int>> checkpoints;
  int returns = 0;
  int shortfalls = 0;
  for (int turn = 0; turn < 150; ++turn) {
    const int sequence = random() % 2;
    const auto length = static_cast<int>(engine.tokens(sequence).size());
    const auto forget = [&](int kept) {
      std::erase_if(checkpoints, [&](auto mark) { return mark.first == sequence && mark.second > kept; });
    };
    const int action = length > context / 2 - 200 ? 0 : random() % 8;
    if (action == 0) {
      const int wanted = random() % (length + 1);
      const int kept = engine.truncate(sequence, wanted);
      ASSERT_LE(kept, wanted);
      shortfalls += kept < wanted;
      forget(kept);
    } else if (action == 1 && !checkpoints.empty() && checkpoints[0].first == sequence) {
      ASSERT_EQ(engine.truncate(sequence, checkpoints[0].second), checkpoints[0].second) << turn;
      forget(checkpoints[0].second);
      ++returns;
    } else if (action == 2 && length > 0) {
      engine.checkpoint(sequence);
      forget(0);  // only each sequence's last is sure to stay
      checkpoints.emplace_back(sequence, length);
    } else if (action == 3) {
      engine.append(sequence, text(20), Phase::decode, Want::nothing);
      const int wanted = length + 20 - random() % 4;
      ASSERT_EQ(engine.truncate(sequence, wanted), wanted) << turn;
    }
    const std::vector<float> found =
        engine.append(sequence, text(1 + random() % 170), Phase::prompt, Want::logits).logits;
    fresh.truncate(0, 0);
    ASSERT_EQ(found, fresh.append(0, engine.tokens(sequence), Phase::prompt, Want::logits).logits) << turn;
  }
  EXPECT_GT(returns, 1);
  EXPECT_GT(shortfalls, 1);
}

TEST_P(Returning, InterleavedSequencesKeepTheirOwnStates) {
  const Tokens tokens = text(60);
  std::vector<Row> rows(60);
  for (int i = 0; i < 60; ++i) rows[i] = {i % 2, i / 2, tokens[i], i < 20 ? Phase::prompt : Phase::decode};
  rows.back().want = Want::logits;
  Engine together = load({.context = 64, .sequences = 2});
  const std::vector<float> found = together.run(rows).logits;
  EXPECT_EQ(found, load({.context = 64}).append(0, together.tokens(1), Phase::prompt, Want::logits).logits);
}

TEST_P(Returning, GuessesCanBeTakenBackAfterAnotherSequencesLongPrompt) {
  Engine engine = load({.context = 2000, .sequences = 2, .batch_rows = 32, .guesses = 3});
  engine.append(0, text(200), Phase::prompt, Want::nothing);
  engine.append(0, text(4), Phase::decode, Want::nothing);
  engine.append(1, text(1500), Phase::prompt, Want::nothing);
  EXPECT_EQ(engine.truncate(0, 201), 201);
}

TEST_P(Returning, AChatThatChangesItsEndReadsOnlyTheTail) {
  const Tokenizer tokenizer(file.metadata);
  Engine engine = load({.context = 4000, .batch_rows = 32, .checkpoints = 2});
  const auto answer = [&](Engine& with, const Tokens& prompt, std::vector<int> checkpoints) {
    return generate(
        with, tokenizer, 0, prompt,
        {.sampler = {.seed = 1}, .max_tokens = 700, .ban_end = true, .checkpoints = std::move(checkpoints)});
  };
  // The question is tokens 100 to 299, and the generation prompt follows it.
  const Tokens first = text(305);
  answer(engine, first, {100, 300});
  for (const auto& [same, reused] : {std::pair{302, 300}, {305, 300}, {180, 100}, {50, 0}}) {
    Tokens next = first;
    std::generate(next.begin() + same, next.end(), [] { return 300; });
    const Generation found = answer(engine, next, {100, 300});
    // A window's page may outlast the checkpoint that needed only part of it.
    EXPECT_GE(found.cached_tokens, reused) << same;
    EXPECT_EQ(found.cached_tokens + found.prompt_tokens, 305);
    Engine fresh = load({.context = 4000});
    EXPECT_EQ(found.text, answer(fresh, next, {}).text) << same;
    answer(engine, first, {100, 300});
  }
  Engine without = load({.context = 4000, .batch_rows = 32});
  answer(without, first, {100, 300});
  EXPECT_EQ(answer(without, first, {}).cached_tokens, 0);
}

INSTANTIATE_TEST_SUITE_P(Engine, Returning, ::testing::Values("qwen35", "gemma3"),
                         [](const auto& architecture) { return std::string(architecture.param); });

}  // namespace
}  // namespace ochre::test
