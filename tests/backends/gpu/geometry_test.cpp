#include "backends/gpu/geometry.h"

#include <gtest/gtest.h>

#include <random>

#include "backends/gpu/code_objects.h"
#include "backends/gpu/doubles.h"
#include "backends/gpu/kernels/arguments.h"
#include "models/model.h"
#include "models/random_model.h"
#include "plan/comparison.h"
#include "support/files.h"

namespace ochre::test {
namespace {

using gpu::Geometry;
using gpu::ProductGeometry;

constexpr gpu::ProductShape shape{LayoutId::int1_g128, 4096, 12288};

TEST(Geometry, NoSettingChangesABit) {
  if (!has_double("gfx1201", gpu::Route::native)) GTEST_SKIP() << "this build has no gfx1201 kernels";
  const Variable chip("HIP_DOUBLE_CHIP", "gfx1201");
  const Variable library("OCHRE_HIP_LIBRARY", double_library);
  const auto geometry = std::make_shared<Geometry>("rdna4");
  ThreadPool pool(1);
  Comparison rig(
      [&](const Plan& plan, const Capacity& capacity) {
        return gpu::make_backend(gpu::survey().gpus.at(0), plan, capacity, pool, {.geometry = geometry});
      },
      pool);
  rig.load(describe_model(random_model({.formats = {"Q4_K"}, .layers = 1, .width = 768, .feed_forward = 256})).plan);
  const std::vector<Row> rows = Comparison::rows(0, 5, Phase::decode);
  const std::vector<float> expected = rig.run(rows).logits;
  for (const ProductGeometry setting :
       {ProductGeometry{1, 64, 17}, {5, 64, 17}, {16, 64, 17}, {1, 64, 1}, {1, 192, 1}}) {
    for (const auto shapes = geometry->shapes(); const auto& [used, ignored] : shapes) geometry->choose(used, setting);
    EXPECT_EQ(rig.run(rows).logits, expected)
        << setting.dot_rounds << " rounds, " << setting.tile_threads << " threads";
  }
}

TEST(Divisor, IsExactAtTheEdgesOfEveryQuotient) {
  std::mt19937 random(1);
  for (int round = 0; round < 20000; ++round) {
    const uint32_t divisor = round < 5000 ? round + 1 : 1 + (random() >> (2 + random() % 29));
    const uint32_t multiple = (round % 2 == 0 ? INT32_MAX : random() >> 1) / divisor * divisor;
    for (const uint32_t number : {0U, multiple, std::max(multiple, 1U) - 1, uint32_t{INT32_MAX}}) {
      const auto [quotient, remainder] = gpu::Divisor(divisor).divide(number);
      ASSERT_EQ(quotient, number / divisor) << number << " / " << divisor;
      ASSERT_EQ(remainder, number % divisor);
    }
  }
}

TEST(Geometry, OpensVersionOneAsAnEditorSavesIt) {
  const TemporaryFolder folder;
  write_file(folder / "tuning", "\xEF\xBB\xBFochre-tuning 1\r\n# comment\r\n\r\nint1_g128 4096 12288 2 128 5\r\n");
  Geometry geometry("rdna3");
  geometry.load(folder / "tuning");
  EXPECT_EQ(geometry.of(shape), (ProductGeometry{2, 128, 5}));
}

TEST(Geometry, SavingKeepsOtherModelsChoices) {
  const TemporaryFolder folder;
  constexpr gpu::ProductShape other{LayoutId::f16, 7, 9};
  for (const auto& [each, rounds] : {std::pair{shape, 3}, {other, 4}}) {
    Geometry geometry("cdna");
    geometry.load(folder / "new/tuning");
    geometry.choose(each, {rounds, 64, 2});
    geometry.save(folder / "new/tuning");
  }
  Geometry geometry("cdna");
  geometry.load(folder / "new/tuning");
  EXPECT_EQ(geometry.of(shape).dot_rounds, 3);
  EXPECT_EQ(geometry.of(other).dot_rounds, 4);
}

TEST(Geometry, RefusesFilesThatItCannotUse) {
  const TemporaryFolder folder;
  for (const auto& [text, cause] : {std::pair{"", "not a tuning file"},
                                    {"ochre-tuning 2\n", "has version 2"},
                                    {"ochre-tuning 1\nint1_g128 1 1 0 64 1\n", "line 2"},
                                    {"ochre-tuning 1\nint1_g128 1 1 1 100 1\n", "line 2"},
                                    {"ochre-tuning 1\n\nint1_g128 1 1 1 64\n", "line 3"},
                                    {"ochre-tuning 1\nint9 1 1 1 64 1\n", "line 2"}}) {
    write_file(folder / "tuning", text);
    EXPECT_TRUE(fails_with(cause, [&] { Geometry("rdna3").load(folder / "tuning"); }));
  }
}

TEST(CodeObjects, LaterNvidiaChipsTakeEarlierCode) {
  if (!has_double("gfx1201", gpu::Route::native)) GTEST_SKIP() << "this build has other targets";
  EXPECT_EQ(gpu::code_target_for("sm_120", gpu::Route::native), "sm_90");
  EXPECT_TRUE(fails_with("sm_75", [] { gpu::code_target_for("sm_75", gpu::Route::native); }));
  EXPECT_TRUE(fails_with("gfx1250", [] { gpu::code_target_for("gfx1250", gpu::Route::native); }));
}

}  // namespace
}  // namespace ochre::test
