#include "engine/engine.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "engine/load_progress.h"
#include "support/files.h"
#include "support/models.h"

namespace ochre::test {
namespace {

using Floats = std::vector<float>;
using Tokens = std::vector<Token>;

class Running : public ::testing::TestWithParam<const char*> {
 protected:
  static constexpr Token poisoned = 300;

  // Random weights, in which one token's embedding is not a number.
  Running() {
    const Path path = folder / "m.gguf";
    file = write_model(path, {.formats = {"F32", "Q8_0"}, .width = 64, .feed_forward = 64, .head_size = 32});
    const gguf::Tensor& table = *file.find("token_embd.weight");
    std::string bytes = read_file(path);
    std::memset(&bytes[table.offset + poisoned * table.row_bytes()], 0xFF, table.row_bytes());
    write_file(path, bytes);
    file = gguf::read(path);
  }

  Engine load(int context, int sequences = 1, int batch_rows = 0) const {
    return {file,
            {.device = GetParam(), .context = context, .sequences = sequences, .batch_rows = batch_rows, .threads = 1}};
  }

  Tokens text(int length) {
    Tokens tokens(length);
    std::ranges::generate(tokens, [&] { return random() % poisoned; });
    return tokens;
  }

  static Floats logits(Engine& engine, int sequence, const Tokens& tokens) {
    return engine.append(sequence, tokens, Phase::prompt, Want::logits).logits;
  }

  // What a new engine gives for everything that the sequence holds.
  Floats afresh(const Engine& engine, int sequence) const {
    Engine other = load(engine.context());
    const Floats found = logits(other, 0, {engine.tokens(sequence).begin(), engine.tokens(sequence).end()});
    EXPECT_EQ(found.size(), 301);
    return found;
  }

  TemporaryFolder folder;
  gguf::File file;
  std::mt19937 random{1};
};

TEST_P(Running, FillsTheContextExactlyAndNoFurther) {
  Engine engine = load(70, 2);
  logits(engine, 0, text(65));
  EXPECT_TRUE(fails_with("6 more tokens do not fit in the context of 70, which has room for 5",
                         [&] { logits(engine, 1, text(6)); }));
  EXPECT_TRUE(engine.tokens(1).empty());
  const Floats found = logits(engine, 1, text(5));
  EXPECT_EQ(found, afresh(engine, 1));
  EXPECT_TRUE(fails_with("room for 0", [&] { logits(engine, 0, text(1)); }));
  EXPECT_TRUE(logits(engine, 0, {}).empty());
}

TEST_P(Running, ABadRowUndoesTheRowsBeforeIt) {
  Engine engine = load(200, 2);
  logits(engine, 0, text(63));
  const Sampling foreign{.adjustments = {{.token = 301, .count = 1}}};
  const std::vector<std::pair<Row, const char*>> cases = {
      {{0, 65, 301}, "token 301 is outside"},
      {{0, 65, -1}, "token -1 is outside"},
      {{2, 0, 1}, "sequence 2 is outside"},
      {{-1, 0, 1}, "sequence -1 is outside"},
      {{0, 64, 1}, "continues at position 65, not 64"},
      {{0, 65, 1, Phase::decode, Want::token}, "needs sampler settings"},
      {{0, 65, 1, Phase::decode, Want::token, &foreign}, "token 301 is outside"}};
  for (const auto& [bad, words] : cases) {
    EXPECT_TRUE(fails_with(words, [&] { engine.run(std::vector<Row>{{0, 63, 1}, {1, 0, 1}, {0, 64, 1}, bad}); }));
    ASSERT_EQ(engine.tokens(0).size(), 63);
    ASSERT_EQ(engine.tokens(1).size(), 0);
  }
  EXPECT_TRUE(fails_with("sequence 2 is outside", [&] { logits(engine, 2, {1}); }));
  EXPECT_TRUE(fails_with("sequence -1 is outside", [&] { engine.truncate(-1, 0); }));
  const Floats found = logits(engine, 0, text(137));
  EXPECT_EQ(found, afresh(engine, 0));
}

TEST_P(Running, LogitsThatAreNotFiniteUndoEveryBatchAndPoisonNothing) {
  Engine engine = load(128, 1, 16);
  logits(engine, 0, text(10));
  Tokens bad = text(80);
  bad[5] = bad.back() = poisoned;
  EXPECT_TRUE(fails_with("position 89 are not finite", [&] { logits(engine, 0, bad); }));
  ASSERT_EQ(engine.tokens(0).size(), 10);
  for (const int length : {1, 2, 55}) {
    const Floats found = logits(engine, 0, text(length));
    EXPECT_EQ(found, afresh(engine, 0));
  }
}

TEST_P(Running, SequencesStayApartAsPagesChangeHands) {
  Engine engine = load(200, 3);
  for (int turn = 0; turn < 30; ++turn) {
    const int sequence = random() % 3;
    const int shortened = random() % 3;
    engine.truncate(shortened, random() % std::max<size_t>(engine.tokens(shortened).size(), 1));
    const int room =
        200 - static_cast<int>(engine.tokens(0).size() + engine.tokens(1).size() + engine.tokens(2).size());
    if (room == 0) continue;
    const Floats found = logits(engine, sequence, text(std::min<int>(room, 1 + random() % 90)));
    ASSERT_EQ(found, afresh(engine, sequence)) << turn;
  }
}

TEST_P(Running, ResultsKeepTheirOrderAndBitsAtAnyBatchSize) {
  const Sampling sampling{{.seed = 3}};
  std::vector<Row> rows;
  for (const Token token : text(150)) {
    const int index = static_cast<int>(rows.size());
    const Want want = index < 9 ? Want::nothing : static_cast<Want>(index % 3);
    rows.push_back({index % 2, index / 2, token, index < 140 ? Phase::prompt : Phase::decode, want, &sampling});
  }
  const Output whole = load(150, 2, 150).run(rows);
  ASSERT_EQ(whole.logits.size(), 47 * 301);
  ASSERT_EQ(whole.tokens.size(), 47);
  for (const int batch_rows : {1, 7, 64, 149}) {
    Engine engine = load(150, 2, batch_rows);
    for (int pass = 0; pass < 2; ++pass) {
      const Output& found = engine.run(rows);
      EXPECT_TRUE(found.logits == whole.logits) << batch_rows;
      EXPECT_EQ(found.tokens, whole.tokens) << batch_rows;
      engine.truncate(0, 0);
      engine.truncate(1, 0);
    }
  }
}

TEST_P(Running, TakesTheModelsContextAndRefusesImpossibleOptions) {
  EXPECT_EQ(load(0).context(), 8192);
  EXPECT_TRUE(fails_with("the context (-c) is -1", [&] { load(-1); }));
  EXPECT_TRUE(fails_with("the number of sequences is 0", [&] { load(64, 0); }));
  EXPECT_TRUE(fails_with("the batch size (-ub) is 1000000", [&] { load(64, 1, 1000000); }));
}

INSTANTIATE_TEST_SUITE_P(Engine, Running, ::testing::Values("reference", "cpu"),
                         [](const auto& device) { return std::string(device.param); });

TEST(LoadProgress, TellsWhatHasBeenReadSinceItBegan) {
  const TemporaryFolder folder;
  write_file(folder / "weights", std::string(300, 'a'));
  const InputFile file(folder / "weights");
  std::vector<std::byte> part(100);
  file.read(0, part);
  ::testing::internal::CaptureStderr();
  {
    const LoadProgress progress(300, std::chrono::milliseconds(1));
    file.read(0, part);
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
  }
  EXPECT_TRUE(::testing::internal::GetCapturedStderr().ends_with("loading: 100 B of 300 B\n"));
}

}  // namespace
}  // namespace ochre::test
