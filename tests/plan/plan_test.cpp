#include <gtest/gtest.h>

#include <numbers>

#include "models/model.h"
#include "plan/reference.h"
#include "support/files.h"
#include "support/models.h"

namespace ochre::test {
namespace {

using Floats = std::vector<float>;

TEST(Rotation, TurnsEachPairAndLeavesTheRest) {
  const auto turned = [](Pairing pairing) {
    const Rotation rotation{pairing, {std::numbers::pi / 6, std::numbers::pi / 3}, 2};
    Floats factors(4);
    Floats head = {1, 2, 3, 4, 5, 6};
    rotation.factors(3, factors);  // a quarter turn and a half turn
    rotation.apply(factors, head);
    return head;
  };
  EXPECT_EQ(turned(Pairing::adjacent), (Floats{-4, 2, -6, -8, 5, 6}));
  EXPECT_EQ(turned(Pairing::halves), (Floats{-6, -4, 2, -8, 5, 6}));
}

TEST(Plan, CountsATiedMatrixOnceAndItsEmbeddingAsOneRow) {
  const TemporaryFolder folder;
  const Plan plan = describe_model(write_model(folder / "m", {.formats = {"F16"}, .tied = true})).plan;
  EXPECT_EQ(plan.matrices().size(), 1 + 2 * 7);
  EXPECT_EQ(plan.weight_bytes_per_token(), 2 * 256 * (1 + 301 + 2 * (256 + 128 + 128 + 256 + 3 * 512)));
  EXPECT_EQ(plan.cache_bytes_per_position(), 2 * 2 * 128 * 2);
}

TEST(Plan, CutAtAnyLayerGivesTheSameLogits) {
  const TemporaryFolder folder;
  const Plan plan = describe_model(write_model(folder / "m", {})).plan;
  ThreadPool pool(1);
  const PageTable pages = {{0}};
  const std::vector<Row> rows = {{0, 0, 7}, {0, 1, 300, Phase::prompt, Want::logits}};
  const auto run = [&](const Plan& part, std::span<const float> hidden) {
    Output output;
    make_reference_backend(part, {}, pool)->run({rows, pages, hidden}, output);
    return output;
  };
  const Floats whole = run(plan, {}).logits;
  ASSERT_EQ(whole.size(), 301);
  ASSERT_EQ(plan.cuts.size(), 3);
  for (const int cut : plan.cuts) {
    const Plan rest = plan.range(cut, static_cast<int>(plan.steps.size()));
    EXPECT_EQ(rest.cuts.front(), 0);
    EXPECT_EQ(run(rest, run(plan.range(0, cut), {}).hidden).logits, whole) << cut;
  }
}

}  // namespace
}  // namespace ochre::test
