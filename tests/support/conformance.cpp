#include "support/conformance.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <format>

#include "models/model.h"
#include "plan/checks.h"
#include "support/files.h"
#include "support/models.h"

namespace ochre::test {
namespace {

using Floats = std::vector<float>;

// Bounds on the error of a row, relative to its length. Rounding activations to int8 costs about 0.006 in one product.
constexpr double step_tolerance = 0.02;
constexpr double attention_tolerance = 0.004;
constexpr double model_tolerance = 0.06;

bool same_bits(const Floats& a, const Floats& b) {
  return !a.empty() && std::ranges::equal(std::as_bytes(std::span(a)), std::as_bytes(std::span(b)));
}

ThreadPool& two_threads() {
  static ThreadPool pool(2);
  return pool;
}

class Rig : public Comparison {
 public:
  explicit Rig(const BackendUnderTest& subject)
      : Comparison(
            [&](const Plan& plan, const Capacity& capacity) { return subject.make(plan, capacity, two_threads()); },
            two_threads()),
        formats_(subject.formats) {}

  std::vector<std::string> formats() const {
    std::vector<std::string> names = formats_;
    for (const Format* format : ochre::formats()) {
      if (formats_.empty()) names.emplace_back(format->name);
    }
    return names;
  }

  static Plan model(const ModelShape& shape) { return describe_model(random_model(shape)).plan; }

  ::testing::AssertionResult agrees(std::span<const Row> rows, double tolerance, float spread = 1) {
    const double found = error(rows, spread);
    return found <= tolerance ? ::testing::AssertionSuccess() : ::testing::AssertionFailure() << "off by " << found;
  }

  // A ragged prompt, then decode batches on both sides of every change of kernel.
  void expect_agreement(double tolerance, float spread = 1) {
    int position = 37;
    EXPECT_TRUE(agrees(rows(0, position, Phase::prompt), tolerance, spread)) << "prompt";
    for (const int count : {1, 3, 18}) {
      EXPECT_TRUE(agrees(rows(position, count, Phase::decode), tolerance, spread)) << count << " decode rows";
      position += count;
    }
  }

 private:
  std::vector<std::string> formats_;
};

#define LOAD(rig, ...) \
  if (!(rig).load(__VA_ARGS__)) GTEST_SKIP() << "no such device on this machine"

void append(Floats& to, const Floats& more) {
  to.insert(to.end(), more.begin(), more.end());
}

TEST_P(Conformance, EmbeddingGivesTheFilesFloatsExactly) {
  Rig rig(GetParam());
  for (const std::string& format : rig.formats()) {
    SCOPED_TRACE(format);
    const int width = awkward_width(format, 300);
    LOAD(rig, {.widths = {width}, .steps = {Embed{rig.matrix(format, width, 301)}}});
    rig.expect_agreement(0);
  }
}

TEST_P(Conformance, GatedProjectionsMatchAtAwkwardSizes) {
  Rig rig(GetParam());
  for (const std::string& format : rig.formats()) {
    SCOPED_TRACE(format);
    const int width = awkward_width(format, 150);
    const int inner = awkward_width(format, 260);
    const auto part = [&](int columns, int rows) {
      return Project::Part{rig.matrix(format, columns, rows), rig.noise(rows, 0, 0.3F)};
    };
    LOAD(rig, {.widths = {width, inner},
               .steps = {Project{0, rig.norm(width), {part(width, inner), part(width, inner)}, Combine::gate, 1},
                         Project{1, {}, {part(inner, width)}, Combine::residual, 0}}});
    rig.expect_agreement(step_tolerance, 0.01F);
  }
}

TEST_P(Conformance, ScoresMatchOverLongRowsAndARaggedVocabulary) {
  Rig rig(GetParam());
  for (const std::string& format : rig.formats()) {
    SCOPED_TRACE(format);
    const int width = awkward_width(format, 4400);
    LOAD(rig, {.widths = {width}, .steps = {Score{rig.norm(width), rig.matrix(format, width, 53)}}});
    EXPECT_TRUE(rig.agrees(Rig::rows(0, 1, Phase::decode), step_tolerance));
    EXPECT_TRUE(rig.agrees(Rig::rows(1, 6, Phase::prompt), step_tolerance));
  }
}

TEST_P(Conformance, Fp8FactorsBelowTheSmallestNormalHalfKeepTheirPrecision) {
  Rig rig(GetParam());
  if (std::ranges::count(rig.formats(), "F8_E4M3") == 0) GTEST_SKIP() << "this back end was built without F8_E4M3";
  gguf::Tensor matrix = *rig.matrix("F8_E4M3", 300, 300);
  matrix.factors = [](int64_t row) { return 1e-6F + 1e-8F * row; };
  LOAD(rig, {.widths = {300, 300},
             .steps = {Project{0, {}, {{std::make_shared<const gguf::Tensor>(matrix)}}, Combine::join, 1},
                       Blend{{1}, {0}, 300}}});
  rig.expect_agreement(0.002);
}

TEST_P(Conformance, NothingOverflowsAtTheLargestHalf) {
  Rig rig(GetParam());
  for (const std::string format : {"Q4_K", "F16"}) {
    SCOPED_TRACE(format);
    LOAD(rig, {.widths = {256, 256},
               .steps = {Project{0, {}, {{rig.matrix(format, 256, 256)}}, Combine::join, 1},
                         Project{1, {}, {{rig.matrix(format, 256, 256)}}, Combine::join, 0}}});
    rig.expect_agreement(step_tolerance, 3e6F);
  }
}

TEST_P(Conformance, AttentionMatchesForAnyHeadShape) {
  struct Case {
    int heads, kv_heads, size, rotated;
    Pairing pairing;
    bool norms;
  };
  for (const Case& shape : {Case{4, 1, 128, 128, Pairing::halves, true}, Case{6, 2, 64, 64, Pairing::adjacent, false},
                            Case{2, 2, 80, 32, Pairing::halves, false}, Case{9, 1, 34, 34, Pairing::adjacent, true},
                            Case{2, 1, 256, 64, Pairing::halves, true}}) {
    SCOPED_TRACE(std::format("{} heads of {}", shape.heads, shape.size));
    Rig rig(GetParam());
    auto rotation = std::make_shared<Rotation>(shape.pairing, std::vector<double>{}, 1.1);
    for (int pair = 0; pair < shape.rotated / 2; ++pair) rotation->frequencies.push_back(std::pow(0.8, pair));
    const auto norm = [&] { return shape.norms ? rig.norm(shape.size) : Norm{}; };
    const int width = (shape.heads + 2 * shape.kv_heads) * shape.size;
    const int attended = shape.heads * shape.size;
    LOAD(rig, {.widths = {width, attended},
               .steps = {Attend{0, shape.heads, shape.kv_heads, shape.size, norm(), norm(), rotation, 1},
                         Project{1, {}, {{rig.matrix("F32", attended, width)}}, Combine::join, 0}}});
    EXPECT_TRUE(rig.agrees(Rig::rows(0, 70, Phase::prompt), attention_tolerance));
    EXPECT_TRUE(rig.agrees(Rig::rows(0, 2, Phase::decode, 1), attention_tolerance));
    EXPECT_TRUE(rig.agrees(Rig::rows(70, 57, Phase::prompt), attention_tolerance));
    EXPECT_TRUE(rig.agrees(Rig::rows(127, 3, Phase::decode), attention_tolerance));
  }
}

TEST_P(Conformance, AttentionMatchesOnLongSequences) {
  Rig rig(GetParam());
  const auto rotation = std::make_shared<Rotation>(Pairing::halves, std::vector<double>{1, 0.1, 0.01, 0.001});
  LOAD(rig,
       {.widths = {48, 16},
        .steps = {Attend{0, 1, 1, 16, {}, {}, rotation, 1},
                  Project{1, {}, {{rig.matrix("F32", 16, 48)}}, Combine::join, 0}}},
       4300);
  const int depth = GetParam().slow ? 600 : 4200;
  for (int first = 0; first < depth; first += 300) {
    ASSERT_TRUE(rig.agrees(Rig::rows(first, 300, Phase::prompt), attention_tolerance, 1.5F)) << first;
  }
  EXPECT_TRUE(rig.agrees(Rig::rows(depth, 2, Phase::decode), attention_tolerance, 1.5F));
  // Many rows have their own way to merge the splits.
  for (const int start : {depth, 510}) {
    const Floats hidden = rig.noise(5 * 48);
    Floats alone;
    for (int i = 0; i < 5; ++i)
      append(alone, rig.run(Rig::rows(start + i, 1, Phase::decode), std::span(hidden).subspan(i * 48, 48)).hidden);
    EXPECT_TRUE(same_bits(rig.run(Rig::rows(start, 5, Phase::decode), hidden).hidden, alone)) << start;
  }
}

// A GPU attends to a short text in one piece and splits a longer one, and writes a pass's keys as it attends.
TEST_P(Conformance, AttentionKeepsItsBitsAsATextOutgrowsOnePiece) {
  for (const CacheType type : {CacheType::f16, CacheType::q8_0}) {
    Rig rig(GetParam());
    const auto rotation = std::make_shared<Rotation>(Pairing::halves, std::vector<double>{1, 0.1, 0.01, 0.001});
    Attend attend{0, 3, 1, 32, rig.norm(32), rig.norm(32), rotation, 1};
    attend.key_type = attend.value_type = type;
    constexpr int width = 160;
    LOAD(
        rig,
        {.widths = {width, 96}, .steps = {attend, Project{1, {}, {{rig.matrix("Q8_0", 96, width)}}, Combine::join, 0}}},
        320);
    constexpr int start = 253;
    ASSERT_TRUE(rig.agrees(Rig::rows(0, start, Phase::prompt), model_tolerance));
    // Two sequences take turns, and the first crosses a page and the limit.
    std::vector<Row> rows;
    for (int i = 0; i < 6; ++i) {
      rows.push_back(Rig::rows(start + i, 1, Phase::decode).front());
      rows.push_back(Rig::rows(i, 1, Phase::decode, 1).front());
    }
    const Floats hidden = rig.noise(rows.size() * width);
    const Floats together = rig.run(rows, hidden).hidden;
    EXPECT_TRUE(rig.agrees(rows, model_tolerance));  // which also leaves other keys in the cache
    Floats alone;
    for (size_t i = 0; i < rows.size(); ++i)
      append(alone, rig.run({&rows[i], 1}, std::span(hidden).subspan(i * width, width)).hidden);
    EXPECT_TRUE(same_bits(together, alone));
  }
}

TEST_P(Conformance, FloatMatricesOfFewRowsMatchOverLongRows) {
  Rig rig(GetParam());
  constexpr int width = 4399;
  for (const std::string format : {"F32", "F16", "BF16"}) {
    SCOPED_TRACE(format);
    const auto part = [&](int rows) { return Project::Part{rig.matrix(format, width, rows), rig.noise(rows)}; };
    LOAD(rig, {.widths = {width, 38},
               .steps = {Project{0, rig.norm(width), {part(37), part(1)}, Combine::join, 1},
                         Blend{{1}, {0}, 38, {}, false, 1000}}});
    EXPECT_TRUE(rig.agrees(Rig::rows(0, 3, Phase::decode), attention_tolerance));
  }
}

TEST_P(Conformance, WholeModelsMatchWithMixedFormats) {
  Rig rig(GetParam());
  for (const ModelShape& shape :
       {ModelShape{.architecture = "qwen3", .formats = {"Q4_K", "Q4_K", "Q4_K", "Q6_K"}, .feed_forward = 256},
        ModelShape{.architecture = "qwen2", .formats = {"Q8_0", "F16", "Q4_0"}, .width = 96, .feed_forward = 160},
        ModelShape{.architecture = "llama", .formats = {"Q1_0"}, .width = 128, .feed_forward = 128, .tied = true}}) {
    SCOPED_TRACE(shape.architecture);
    LOAD(rig, rig.model(shape));
    rig.expect_agreement(model_tolerance);
  }
}

TEST_P(Conformance, StacksDeltaNetsAndUnusualHeadsPassTheirChecks) {
  Rig rig(GetParam());
  LOAD(rig, {.widths = {32}, .steps = {Embed{rig.matrix("F32", 32, 1)}}});
  int count = 0;
  Checks checks(
      [](const Plan& plan, const Capacity& capacity) { return GetParam().make(plan, capacity, two_threads()); },
      two_threads(), !GetParam().slow && std::getenv("OCHRE_FULL") != nullptr,
      [&](const Check& check) {
        EXPECT_TRUE(check.passed()) << check.describe();
        ++count;
      });
  for (const std::string& format : rig.formats()) checks.stacks(format);
  checks.delta_net(96, true);
  checks.delta_net(128, false);
  for (const int block : {1, 16, 1024}) checks.hadamard(block);
  checks.attention({2, 64, 32, Pairing::halves, true, true, 0, CacheType::q8_0, CacheType::q4_0});
  checks.attention({1, 160, 64, Pairing::halves, false, true, 0, CacheType::q4_0, CacheType::q8_0});
  checks.attention({3, 200, 40, Pairing::adjacent, true, false, 160});
  checks.attention({2, 96, 32, Pairing::adjacent, true, true, 64, CacheType::q8_0, CacheType::q8_0});
  checks.attention({1, 288, 288, Pairing::halves, true, true, 0, CacheType::f16, CacheType::q4_0});
  EXPECT_GT(count, 20);
}

void expect_rotated_agreement(const BackendUnderTest& backend, ModelShape shape) {
  Rig rig(backend);
  // So narrow a model magnifies the rounding of activations to int8, which floats do without.
  for (const auto& [format, tolerance] : {std::pair("F32", step_tolerance), std::pair("Q8_0", 2 * model_tolerance)}) {
    SCOPED_TRACE(format);
    shape.formats = {format};
    gguf::File file = random_model(shape);
    mark_as_rotated(file, 32);
    LOAD(rig, describe_model(file).plan);
    rig.expect_agreement(tolerance);
  }
}

TEST_P(Conformance, ARotatedModelMatches) {
  expect_rotated_agreement(GetParam(),
                           {.architecture = "qwen35", .width = 64, .feed_forward = 96, .heads = 2, .head_size = 32});
}

TEST_P(Conformance, RotatedExpertsMatch) {
  expect_rotated_agreement(GetParam(),
                           {.architecture = "qwen35moe", .layers = 1, .width = 64, .experts = 3, .expert_width = 96});
}

// All the experts are used, since rounding may rightly change which come first.
TEST_P(Conformance, EveryArchitectureMatchesAndKeepsItsBitsInAnyCompany) {
  Rig rig(GetParam());
  const std::vector<std::string> some = {"qwen35moe", "deepseek2", "gemma4", "gpt-oss"};
  const std::vector<std::string> all = {"qwen35", "qwen35moe", "qwen3next", "qwen3moe", "deepseek2",
                                        "gemma3", "gemma4",    "gpt-oss",   "mistral3"};
  for (const std::string& architecture : GetParam().slow ? some : all) {
    SCOPED_TRACE(architecture);
    LOAD(rig,
         rig.model({.architecture = architecture,
                    .layers = architecture == "gemma4" ? 3 : 2,
                    .width = 32,
                    .feed_forward = 32,
                    .heads = 2,
                    .head_size = 32,
                    .window = 9,
                    .experts = 2,
                    .used_experts = 2,
                    .expert_width = 32,
                    .expert_groups = 0,
                    .delta_key_heads = 1,
                    .delta_value_heads = 2,
                    .query_rank = 32,
                    .latent_rank = 32}),
         300);
    const int start = GetParam().slow ? 20 : 254;
    const Floats whole = rig.run(Rig::rows(0, start, Phase::prompt)).logits;
    Floats pieces = rig.run(Rig::rows(0, 3, Phase::prompt)).logits;
    append(pieces, rig.run(Rig::rows(3, start - 3, Phase::prompt)).logits);
    EXPECT_TRUE(same_bits(pieces, whole));
    std::vector<Row> prompts = Rig::rows(0, 5, Phase::prompt, 1, Want::nothing);
    for (const Row& row : Rig::rows(3, start - 3, Phase::prompt)) prompts.push_back(row);
    EXPECT_TRUE(same_bits(rig.run(prompts).logits, {whole.begin() + 3 * 301, whole.end()}));
    Floats alone;
    for (int i = 0; i < 3; ++i) append(alone, rig.run(Rig::rows(start + i, 1, Phase::decode)).logits);
    std::vector<Row> crowd = Rig::rows(0, 2, Phase::decode, 1, Want::nothing);
    for (const Row& row : Rig::rows(start, 3, Phase::decode)) crowd.push_back(row);
    EXPECT_TRUE(same_bits(rig.run(crowd).logits, alone));
    EXPECT_TRUE(rig.agrees(Rig::rows(0, 12, Phase::prompt, 2), 2 * model_tolerance));
    EXPECT_TRUE(rig.agrees(Rig::rows(12, 2, Phase::decode, 2), 2 * model_tolerance));
  }
}

// The large channel is the same in every key, so it must not matter. Rounded as it stands, it would leave the others
// all zero, and every position the same share.
TEST_P(Conformance, ALargeChannelDoesNotDrownTheRestOfAQuantisedKey) {
  Rig rig(GetParam());
  Floats hidden(2 * 96);
  for (const int row : {0, 1}) {
    hidden[row * 96 + 5] = 9;
    hidden[row * 96 + 32 + 5] = row == 0 ? 6 : -6;
    hidden[row * 96 + 32 + 20] = 100;
    hidden[row * 96 + 64] = row == 0 ? 1 : 0;
  }
  Attend attend{0, 1, 1, 32, {}, {}, std::make_shared<Rotation>(Pairing::adjacent, std::vector<double>{1}), 1};
  attend.key_type = CacheType::q4_0;
  LOAD(rig, {.widths = {96, 32}, .steps = {attend, Blend{{1}, {0}, 32}}});
  EXPECT_GT(rig.run(Rig::rows(0, 2, Phase::decode), hidden).hidden[96], 0.99);
}

TEST_P(Conformance, AWindowKeepsItsBitsUnderAnyChunking) {
  Rig rig(GetParam());
  for (const int latent : {0, 32}) {
    Attend attend{0, 1, 1, 40, {}, {}, std::make_shared<Rotation>(Pairing::adjacent, std::vector<double>{1, 0.1}), 1};
    attend.window = 70;
    attend.latent = latent;
    const int width = attend.input_width();
    LOAD(rig, {.widths = {width, attend.value_size()}, .steps = {attend, Blend{{1}, {0}, attend.value_size()}}}, 400);
    const Floats hidden = rig.noise(400 * width);
    const auto in_chunks = [&](std::initializer_list<int> counts) {
      Floats results;
      for (int first = 0; const int count : counts) {
        const Floats found =
            rig.run(Rig::rows(first, count, Phase::prompt), std::span(hidden).subspan(first * width, count * width))
                .hidden;
        for (int row = 0; row < count; ++row) append(results, {&found[row * width], &found[row * width + 32]});
        first += count;
      }
      return results;
    };
    EXPECT_TRUE(same_bits(in_chunks({200, 200}), in_chunks({7, 126, 1, 193, 73}))) << latent;
  }
}

TEST_P(Conformance, DecodeRowsHaveTheSameBitsInAnyCompany) {
  Rig rig(GetParam());
  for (const std::string& format : rig.formats()) {
    SCOPED_TRACE(format);
    const int width = awkward_width(format, 700);
    const int inner = awkward_width(format, 100);
    LOAD(rig, {.widths = {width, inner},
               .steps = {Project{0, rig.norm(width), {{rig.matrix(format, width, inner)}}, Combine::join, 1},
                         Project{1, {}, {{rig.matrix(format, inner, width)}}, Combine::residual, 0}}});
    const Floats hidden = rig.noise(16 * width);
    const Floats together = rig.run(Rig::rows(0, 16, Phase::decode), hidden).hidden;
    for (const int count : {1, 2, 5}) {
      const Floats found = rig.run(Rig::rows(0, count, Phase::decode), std::span(hidden).last(count * width)).hidden;
      EXPECT_TRUE(same_bits(found, {together.end() - count * width, together.end()})) << count << " rows";
    }
  }
}

TEST_P(Conformance, LogitsHaveTheSameBitsAtOneToSixteenDecodeRows) {
  Rig rig(GetParam());
  LOAD(rig, rig.model({.formats = {"Q1_0", "Q4_0"}, .layers = 1, .width = 128, .feed_forward = 128, .heads = 2}));
  constexpr int start = 56;
  rig.run(Rig::rows(0, start, Phase::prompt, 0, Want::nothing));
  Floats alone;
  for (int i = 0; i < 16; ++i) append(alone, rig.run(Rig::rows(start + i, 1, Phase::decode)).logits);
  for (int count = 2; count <= 16; ++count) {
    const Floats found = rig.run(Rig::rows(start, count, Phase::decode)).logits;
    EXPECT_TRUE(same_bits(found, {alone.begin(), alone.begin() + count * 301})) << count << " rows";
  }
  std::vector<Row> crowd = Rig::rows(0, 9, Phase::prompt, 1, Want::nothing);
  crowd.push_back(Rig::rows(0, 1, Phase::decode, 2, Want::nothing).front());
  crowd.push_back(Rig::rows(start, 1, Phase::decode).front());
  crowd.push_back(Rig::rows(1, 1, Phase::prompt, 2, Want::nothing).front());
  EXPECT_TRUE(same_bits(rig.run(crowd).logits, {alone.begin(), alone.begin() + 301}));
}

TEST_P(Conformance, LogitsHaveTheSameBitsUnderAnyChunking) {
  Rig rig(GetParam());
  LOAD(rig, rig.model({.formats = {"Q8_0", "Q2_0"}, .layers = 1, .width = 64, .feed_forward = 64, .heads = 2}));
  const Floats whole = rig.run(Rig::rows(0, 150, Phase::prompt)).logits;
  for (const std::vector<int>& chunks : {std::vector{1, 2, 61, 64, 22}, std::vector{17, 129, 3, 1}}) {
    Floats pieces;
    for (int first = 0; const int count : chunks) {
      append(pieces, rig.run(Rig::rows(first, count, Phase::prompt)).logits);
      first += count;
    }
    EXPECT_TRUE(same_bits(pieces, whole));
  }
}

TEST_P(Conformance, SamplesAsThePlainSamplerDoes) {
  Rig rig(GetParam());
  LOAD(rig, {.widths = {32}, .steps = {Score{{Floats(32, 2), 0}, rig.matrix("Q8_0", 32, 2503)}}});
  const std::vector<SamplerSettings> all_settings = {
      {},
      {.temperature = 0},
      {.temperature = 1.5F, .top_k = 0, .top_p = 1, .min_p = 0, .seed = 1},
      {.temperature = 2, .top_k = 0, .top_p = 0.3F, .min_p = 0, .seed = 2},
      {.temperature = 9, .top_k = 1500, .top_p = 1, .min_p = 0, .seed = 3},
      {.temperature = 9, .top_k = 3, .top_p = 1, .min_p = 0, .seed = 4},
      {.temperature = 9, .top_k = 0, .top_p = 1, .min_p = 0.2F, .seed = 5},
      {.temperature = 0, .repeat_penalty = 1.5F, .presence_penalty = 0.1F, .frequency_penalty = 0.2F}};
  const std::vector<uint32_t> mask(70, 0x80100001);  // shorter than the vocabulary, as for a padded matrix
  for (const SamplerSettings& settings : all_settings) {
    const Floats hidden = rig.noise(3 * 32);
    std::vector<Row> rows = Rig::rows(0, 3, Phase::decode);
    const Floats logits = rig.run(rows, hidden).logits;
    const auto best = static_cast<Token>(std::max_element(&logits[0], &logits[2503]) - logits.data());
    const Sampling free{settings,
                        {{.token = best, .count = 2}, {(best + 1) % 2503, 2, 1, 0.5F}, {(best + 2) % 2503, -INFINITY}}};
    Sampling masked = free;
    masked.allowed = [&] { return std::span(mask); };
    for (const Sampling* last : {&free, &std::as_const(masked)}) {
      rows[0] = {0, 0, 0, Phase::decode, Want::token, &free};
      rows[2] = {0, 2, 0, Phase::decode, Want::token, last};
      const Output mixed = rig.run(rows, hidden);
      const std::span<const float> all(logits);
      EXPECT_EQ(mixed.tokens, (std::vector{sample(all.first(2503), free, 0), sample(all.last(2503), *last, 2)}));
      EXPECT_TRUE(same_bits(mixed.logits, {&logits[2503], &logits[2 * 2503]}));
    }
  }
}

TEST_P(Conformance, AnEmbeddingIsTheHiddenRowUnderTheLastNorm) {
  Rig rig(GetParam());
  const Norm norm = rig.norm(96);
  LOAD(rig, {.widths = {96}, .steps = {Score{norm, rig.matrix("Q8_0", 96, 40)}}});
  const Floats hidden = rig.noise(3 * 96);
  double squares = 0;
  for (int i = 96; i < 2 * 96; ++i) squares += hidden[i] * hidden[i];
  for (const Phase phase : {Phase::prompt, Phase::decode}) {
    std::vector<Row> rows = Rig::rows(0, 3, phase);
    rows[1].want = Want::embedding;
    const Output found = rig.run(rows, hidden);
    EXPECT_EQ(found.logits.size(), 2 * 40);
    ASSERT_EQ(found.embeddings.size(), 96);
    for (int i = 0; i < 96; ++i)
      EXPECT_NEAR(found.embeddings[i], hidden[96 + i] * norm.weights[i] / std::sqrt(squares / 96), 1e-4);
  }
}

TEST_P(Conformance, RefusesLogitsThatAreNotFinite) {
  Rig rig(GetParam());
  const Plan model = rig.model({.layers = 1, .width = 64, .feed_forward = 64, .heads = 2});
  LOAD(rig, model.range(1, static_cast<int>(model.steps.size())));
  const Sampling sampling;
  Floats hidden = rig.noise(2 * 64);
  hidden[64 + 9] = NAN;
  for (const Phase phase : {Phase::prompt, Phase::decode}) {
    for (const Want want : {Want::logits, Want::token}) {
      const std::vector<Row> rows = {{0, 0, 0, phase}, {0, 1, 0, phase, want, &sampling}};
      EXPECT_TRUE(fails_with("not finite", [&] { rig.run(rows, hidden); }));
    }
    // What the failed rows left in the cache must not reach the next request.
    EXPECT_TRUE(rig.agrees(Rig::rows(0, 1, phase), model_tolerance));
  }
}

TEST_P(Conformance, AnInfiniteQueryIsNotClampedAway) {
  Rig rig(GetParam());
  const auto rotation = std::make_shared<Rotation>(Pairing::halves, std::vector<double>(16, 0.3));
  LOAD(rig, {.widths = {96, 32}, .steps = {Attend{0, 1, 1, 32, {}, {}, rotation, 1}, Blend{{1}, {0}, 32}}});
  Floats hidden = rig.noise(2 * 96);
  hidden[96 + 3] = INFINITY;
  for (const Phase phase : {Phase::prompt, Phase::decode})
    EXPECT_FALSE(std::isfinite(rig.run(Rig::rows(0, 2, phase), hidden).hidden[96]));
}

TEST_P(Conformance, WeightsTakeLittleMoreRoomThanInTheFile) {
  Rig rig(GetParam());
  for (const std::string& format : rig.formats()) {
    const Matrix table = rig.matrix(format, 1024, 256);
    LOAD(rig, {.widths = {1024}, .steps = {Embed{table}, Score{{}, table}}});
    EXPECT_GE(rig.backend().footprint().weights, table->bytes()) << format;
    // Base-3 digits widen to two bits.
    constexpr double widening_bytes_per_weight = (32 - 26) / 128.0;
    const double added_bytes =
        format.find("TQ1_") != std::string::npos ? widening_bytes_per_weight * table->elements() : 0;
    EXPECT_LE(rig.backend().footprint().weights, (table->bytes() + added_bytes) * 1.04) << format;
  }
}

}  // namespace
}  // namespace ochre::test
