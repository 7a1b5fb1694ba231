#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "backends/cpu/backend.h"
#include "base/file.h"
#include "models/model.h"
#include "plan/reference.h"
#include "support/conformance.h"
#include "support/files.h"
#include "support/models.h"

namespace ochre::test {
namespace {

using Floats = std::vector<float>;

std::vector<BackendUnderTest> every_target() {
  std::vector<BackendUnderTest> backends;
  for (const std::string& target : cpu::targets()) {
    std::string name = target;
    std::ranges::replace(name, '-', '_');
    backends.push_back({name, [target](const Plan& plan, const Capacity& capacity, ThreadPool& pool) {
                          return cpu::make_backend(plan, capacity, pool, target);
                        }});
  }
  return backends;
}

INSTANTIATE_TEST_SUITE_P(Cpu, Conformance, testing::ValuesIn(every_target()), testing::PrintToStringParamName());

class Kernels : public testing::TestWithParam<BackendUnderTest> {
 protected:
  Matrix matrix(const Format& format, int columns, int rows, std::span<const std::byte> blocks) {
    const Path path = folder_ / std::to_string(files_++);
    write_file(path, {reinterpret_cast<const char*>(blocks.data()), blocks.size()});
    return std::make_shared<const gguf::Tensor>(
        gguf::Tensor{"matrix", {columns, rows}, &format.type(), std::make_shared<const InputFile>(path)});
  }

  Matrix random_matrix(const Format& format, int columns, int rows) {
    return matrix(format, columns, rows, random_blocks(format, columns, rows, random_));
  }

  static std::vector<Row> rows(int first, int count, Phase phase = Phase::prompt) {
    std::vector<Row> rows;
    rows.reserve(count);
    for (int position = first; position < first + count; ++position) {
      rows.push_back({0, position, position * 37 % 301, phase, Want::logits});
    }
    return rows;
  }

  // Every value is within `tolerance` of the reference's, as a share of the largest.
  void expect_reference(const Plan& plan, const Floats& hidden, double tolerance) {
    ThreadPool pool(2);
    const std::vector<Row> batch = rows(0, hidden.size() / plan.hidden_width());
    const auto run = [&](const std::unique_ptr<Backend>& backend) {
      Output output;
      backend->run({batch, {{0}}, hidden}, output);
      return plan.scores() ? output.logits : output.hidden;
    };
    const Floats found = run(GetParam().make(plan, {}, pool));
    const Floats expected = run(make_reference_backend(plan, {}, pool));
    ASSERT_EQ(found.size(), expected.size());
    const float largest = std::abs(std::ranges::max(expected, {}, [](float x) { return std::abs(x); }));
    ASSERT_GT(largest, 0);
    for (size_t i = 0; i < found.size(); ++i) ASSERT_NEAR(found[i], expected[i], tolerance * largest) << "at " << i;
  }

  // Activations that int8 holds exactly: whole numbers, with 127 in every group of 32.
  Floats whole_numbers(size_t count) {
    Floats values(count);
    std::uniform_int_distribution pick(-127, 127);
    for (size_t i = 0; i < count; ++i) values[i] = i % 32 == 5 ? 127 : pick(random_);
    return values;
  }

  TemporaryFolder folder_;
  int files_ = 0;
  std::mt19937 random_{11};  // NOLINT(bugprone-random-generator-seed): a failure must repeat
};

INSTANTIATE_TEST_SUITE_P(Cpu, Kernels, testing::ValuesIn(every_target()), testing::PrintToStringParamName());

TEST_P(Kernels, IntegerSumsAreExactInEveryBlockOfRows) {
  for (const Format* format : formats()) {
    SCOPED_TRACE(format->name);
    const Plan plan{.widths = {512}, .steps = {Score{{}, random_matrix(*format, 512, 45)}}};
    for (int count = 1; count <= 7; ++count) expect_reference(plan, whole_numbers(512 * count), 2e-5);
  }
}

TEST_P(Kernels, TheLargestCodesDoNotSaturate) {
  // Each pair of bytes fills every field of a block. Some leave a format's scale infinite or zero.
  constexpr uint8_t patterns[][2] = {{0xFF, 0x3F}, {0x7F, 0x7B}, {0x80, 0x80}, {0x77, 0x77}, {0x7E, 0xFF}};
  Floats hidden(2 * 256, 127);
  std::fill_n(hidden.begin(), 256, -127);
  for (const Format* format : formats()) {
    if (!layout_of(format->layout).is_integer()) continue;
    SCOPED_TRACE(format->name);
    int tried = 0;
    for (const auto& pattern : patterns) {
      std::vector<std::byte> blocks(format->type().bytes(256));
      for (size_t i = 0; i < blocks.size(); ++i) blocks[i] = std::byte{pattern[i % 2]};
      Floats weights(256);
      format->decode(blocks, weights);
      // The test's bound is relative to the sum, so that must not cancel.
      const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
      if (!std::isnormal(static_cast<float>(1e3 * sum)) || std::abs(sum) < 8 * std::abs(weights[0])) continue;
      expect_reference({.widths = {256}, .steps = {Score{{}, matrix(*format, 256, 1, blocks)}}}, hidden, 2e-5);
      ++tried;
    }
    EXPECT_GT(tried, 0);
  }
}

TEST_P(Kernels, AGateTakesPartsOfDifferentLayouts) {
  const auto part = [&](const char* format) { return Project::Part{random_matrix(*find_format(format), 256, 41)}; };
  for (const auto& [first, second] : {std::pair{"Q4_K", "Q6_K"}, std::pair{"BF16", "Q1_0"}}) {
    const Plan plan{.widths = {256, 41},
                    .steps = {Project{0, {}, {part(first), part(second)}, Combine::gate, 1},
                              Project{1, {}, {{random_matrix(*find_format("F32"), 41, 256)}}, Combine::join, 0}}};
    Floats hidden = whole_numbers(256 * 9);
    for (float& x : hidden) x /= 32;
    expect_reference(plan, hidden, 2e-5);
  }
}

TEST_P(Kernels, TheCacheClampsWhatAHalfCannotHold) {
  const auto rotation = std::make_shared<Rotation>(Pairing::halves, std::vector<double>{0.5});
  const Plan plan{.widths = {18, 6},
                  .steps = {Attend{0, 1, 1, 6, {}, {}, rotation, 1},
                            Project{1, {}, {{random_matrix(*find_format("F32"), 6, 18)}}, Combine::join, 0}}};
  Floats hidden = whole_numbers(18 * 5);
  for (float& x : hidden) x *= 1024;
  expect_reference(plan, hidden, 1e-4);
}

// Many threads cut attention into pieces, and one never does. The prompt crosses two ends of segments.
TEST_P(Kernels, LogitsHaveTheSameBitsForAnyThreadsAndChunks) {
  const ModelShape shape{
      .formats = {"Q8_0", "Q4_0"}, .width = 64, .feed_forward = 96, .heads = 3, .kv_heads = 1, .head_size = 32};
  const Plan plan = describe_model(write_model(folder_ / "model.gguf", shape)).plan;
  constexpr int length = 540;
  PageTable pages(1, std::vector<int32_t>(divide_up(length, page_positions)));
  std::iota(pages[0].rbegin(), pages[0].rend(), 0);
  const auto logits = [&](int threads, const std::vector<int>& chunks) {
    ThreadPool pool(threads);
    const auto backend = GetParam().make(plan, {static_cast<int>(pages[0].size()), 1, length}, pool);
    Floats all;
    Output output;
    for (int first = 0; const int count : chunks) {
      backend->run({rows(first, count), pages}, output);
      all.insert(all.end(), output.logits.begin(), output.logits.end());
      first += count;
    }
    return all;
  };
  const Floats alone = logits(1, {length});
  ASSERT_EQ(alone.size(), size_t{length} * 301);
  EXPECT_TRUE(logits(2, {length}) == alone);
  EXPECT_TRUE(logits(1, {255, 1, 1, 254, 3, 26}) == alone);
  EXPECT_TRUE(logits(5, {254, 4, 1, 251, 3, 1, 2, 24}) == alone);
}

TEST(Targets, TheFastestIsTheDefaultAndAnUnknownOneIsRefused) {
  const std::vector<std::string> targets = cpu::targets();
  EXPECT_EQ(targets.back(), "baseline");
  const TemporaryFolder folder;
  const Plan plan = describe_model(write_model(folder / "model.gguf", {.layers = 1})).plan;
  ThreadPool pool(1);
  EXPECT_EQ(cpu::make_backend(plan, {}, pool)->target(), targets.front());
  EXPECT_TRUE(fails_with("baseline", [&] { cpu::make_backend(plan, {}, pool, "neon"); }));
}

}  // namespace
}  // namespace ochre::test
