#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <format>
#include <numeric>

#include "support/files.h"
#include "support/models.h"
#include "tools/bench.h"
#include "tools/perplexity.h"
#include "tools/statistics.h"

namespace ochre {
namespace {

// Passes batches on to a back end, and keeps their rows.
class Witness : public Backend {
 public:
  explicit Witness(std::unique_ptr<Backend> inner) : inner_(std::move(inner)) {}

  void run(const Batch& batch, Output& output) override {
    batches.emplace_back(batch.rows.begin(), batch.rows.end());
    inner_->run(batch, output);
  }
  void copy_page(int from, int to, bool in_window) override { inner_->copy_page(from, to, in_window); }
  std::string target() const override { return inner_->target(); }
  Footprint footprint() const override { return inner_->footprint(); }

  // Each batch as its phase, first position and size, and a star for each row that wants logits: "p8+4*".
  std::string take_log() {
    std::string log;
    for (const std::vector<Row>& rows : std::exchange(batches, {})) {
      log += std::format("{}{}+{}{} ", rows[0].phase == Phase::decode ? 'd' : 'p', rows[0].position, rows.size(),
                         std::string(std::ranges::count(rows, Want::logits, &Row::want), '*'));
    }
    return log;
  }

  std::vector<std::vector<Row>> batches;

 private:
  std::unique_ptr<Backend> inner_;
};

class Measuring : public testing::Test {
 protected:
  Measuring() {
    auto& backend = const_cast<Stage&>(engine.placement().stages[0]).backend;
    backend = std::make_unique<Witness>(std::move(backend));
    witness = static_cast<Witness*>(backend.get());
  }

  Perplexity measure(int chunk_length, const EvaluationOptions& options) {
    corpus = {chunk_length, std::vector<Token>(2 * chunk_length)};
    for (size_t index = 0; index < corpus.tokens.size(); ++index) corpus.tokens[index] = index * 7 % 250;
    return measure_perplexity(engine, corpus, options, nullptr, [](int, const Perplexity&) {});
  }

  test::TemporaryFolder folder;
  Engine engine{test::write_model(folder / "model.gguf", {}), {.device = "cpu", .context = 512}};
  Witness* witness;
  Corpus corpus;
};

TEST_F(Measuring, BenchAsksForTheLogitsOfEveryGeneratedTokenAndFillsTheDepthOnce) {
  const BenchResult result = bench(engine, {.generated = 2, .depth = 8}, {.repetitions = 2});
  EXPECT_EQ(witness->take_log(), "p0+8* d8+1* d8+1* d9+1* d8+1* d9+1* ");
  EXPECT_EQ(result.nanoseconds.size(), 2U);

  bench(engine, {.prompt = 6, .generated = 1, .depth = 10}, {.repetitions = 1, .warm_up = false, .prompt_piece = 4});
  EXPECT_EQ(witness->take_log(), "p8+2* p10+4* p14+2* d16+1* ");
  bench(engine, {.prompt = 3}, {.repetitions = 1});
  EXPECT_EQ(witness->take_log(), "p0+3* p0+3* ");
}

TEST_F(Measuring, PerplexityScoresTheSecondHalfWithTheGivenMark) {
  EXPECT_EQ(measure(9, {}).loss.count(), 8);
  EXPECT_EQ(witness->take_log(), "p0+4 p4+4**** p0+4 p4+4**** ");
  measure(6, {.phase = Phase::decode});
  EXPECT_EQ(witness->take_log(), "d0+3 d3+2** d0+3 d3+2** ");
}

TEST_F(Measuring, PerplexityHoldsFewLogitsAtOnceAndEqualsTheDefinition) {
  const Perplexity result = measure(300, {.bos = 299});
  for (const auto& rows : witness->batches) EXPECT_LE(std::ranges::count(rows, Want::logits, &Row::want), 64);

  double total = 0;
  for (int chunk = 0; chunk < 2; ++chunk) {
    engine.truncate(0, 0);
    for (int position = 0; position < 299; ++position) {
      const Token token = position == 0 ? 299 : corpus.chunk(chunk)[position];
      const std::vector<float>& logits = engine.append(0, {&token, 1}, Phase::prompt, Want::logits).logits;
      const double sum = std::transform_reduce(logits.begin(), logits.end(), 0.0, std::plus(),
                                               [](double logit) { return std::exp(logit); });
      if (position >= 150) total += std::log(sum) - logits[corpus.chunk(chunk)[position + 1]];
    }
  }
  EXPECT_NEAR(result.loss.mean(), total / (2 * 149), 1e-6);
}

TEST(Record, KeepsSixteenNatsBelowTheLikeliestToken) {
  const std::vector<float> logits = {5, 4.25F, -10.5F, -11, -400};
  std::vector<uint16_t> words(record_words(5), 0xFFFF);
  encode_record(logits, 6, words);
  const Record record(words);
  for (Token token = 0; token < 4; ++token) EXPECT_NEAR(record.log_probability(token), logits[token] - 6, 1.3e-4);
  EXPECT_EQ(record.log_probability(4), -17);
  EXPECT_EQ(words.back(), 0);

  encode_record(std::vector<float>(5, 2), 2 + std::log(5), words);
  EXPECT_FLOAT_EQ(Record(words).log_probability(3), -std::log(5));
}

TEST(Statistics, SpreadSurvivesALargeMean) {
  Moments moments;
  moments.add(1e12 + 1);
  EXPECT_EQ(moments.error_of_mean(), 0);
  moments.add(1e12 + 3);
  moments.add(1e12 + 5);
  EXPECT_DOUBLE_EQ(moments.deviation(), 2);
  EXPECT_DOUBLE_EQ(moments.error_of_mean(), 2 / std::sqrt(3));
}

}  // namespace
}  // namespace ochre
