#include <gtest/gtest.h>

#include "backends/cpu/backend.h"
#include "backends/device/passes.h"
#include "backends/gpu/backend.h"
#include "backends/gpu/doubles.h"
#include "models/model.h"
#include "plan/comparison.h"
#include "support/models.h"

namespace ochre::test {
namespace {

using Floats = std::vector<float>;

// On the card if there is one, and otherwise on the double.
class HostsExperts : public ::testing::Test {
 protected:
  void SetUp() override {
    if (gpu::survey().gpus.empty() && has_double("gfx1201", gpu::Route::native))
      library.emplace("OCHRE_HIP_LIBRARY", double_library);
    if (gpu::survey().gpus.empty()) GTEST_SKIP() << "this build has no gfx1201 kernels, and this machine no card";
  }

  static Plan moved_to_host(Plan plan) {
    for (Step& step : plan.steps) {
      if (auto* experts = std::get_if<Experts>(&step)) experts->on_host = true;
    }
    return plan;
  }

  Variable chip{"HIP_DOUBLE_CHIP", "gfx1201"};
  std::optional<Variable> library;
  ThreadPool pool{2};
  gpu::Options options{.make_host_experts = cpu::host_experts()};
  Comparison rig{[&](const Plan& plan, const Capacity& capacity) {
                   return gpu::make_backend(gpu::survey().gpus.at(0), plan, capacity, pool, options);
                 },
                 pool};
};

TEST_F(HostsExperts, PromptsKeepTheirBitsFromEveryFormatAndSizeOfTile) {
  const std::vector<std::string> targets = cpu::targets();
  for (size_t turn = 0; const Format* format : formats()) {
    const int width = round_up(awkward_width(format->name, 280), stacked_rows);
    const int inner = round_up(awkward_width(format->name, 32), stacked_rows);
    const auto part = [&](int columns, int rows) { return Project::Part{rig.matrix(format->name, columns, rows * 3)}; };
    const Plan plan{.widths = {width, 3},
                    .steps = {Blend{{0}, {1}, 3}, Experts{0,
                                                          rig.norm(width),
                                                          1,
                                                          {3, 1, {1, 1, 1}},
                                                          part(width, inner),
                                                          part(width, inner),
                                                          part(inner, width),
                                                          0}}};
    const Floats hidden = rig.noise(2 * width);
    rig.load(plan);
    const Floats resident = rig.run(Comparison::rows(0, 2, Phase::prompt), hidden).hidden;
    for (size_t i = 0; i < (std::getenv("OCHRE_FULL") != nullptr ? targets.size() : 1); ++i) {
      const std::string& target = targets[turn++ % targets.size()];
      options.make_host_experts = cpu::host_experts(target);
      rig.load(moved_to_host(plan));
      EXPECT_TRUE(rig.run(Comparison::rows(0, 2, Phase::prompt), hidden).hidden == resident)
          << format->name << ' ' << target;
    }
  }
}

TEST_F(HostsExperts, WholeModelsDecodeInAnyCompanyAndLeaveTheirExpertsOffTheCard) {
  for (const std::string architecture : {"qwen35moe", "gpt-oss", "gemma4"}) {
    SCOPED_TRACE(architecture);
    const Plan plan = describe_model(random_model({.architecture = architecture,
                                                   .width = 32,
                                                   .feed_forward = 32,
                                                   .heads = 2,
                                                   .head_size = 32,
                                                   .experts = 2,
                                                   .used_experts = 2,
                                                   .expert_width = 32}))
                          .plan;
    options.graphs = architecture != "gpt-oss";
    rig.load(moved_to_host(plan));
    EXPECT_LT(rig.backend().footprint().weights, gpu::estimate(plan, {}).weights);
    EXPECT_LT(rig.error(Comparison::rows(0, 3, Phase::prompt)), 0.12);
    EXPECT_LT(rig.error(Comparison::rows(3, 2, Phase::decode)), 0.12);
    const Floats together = rig.run(Comparison::rows(3, 2, Phase::decode)).logits;
    rig.run(Comparison::rows(3, 1, Phase::decode, 0, Want::nothing));
    EXPECT_TRUE(rig.run(Comparison::rows(4, 1, Phase::decode)).logits ==
                Floats(together.begin() + 301, together.end()));
    EXPECT_GT(rig.backend().kernel_seconds(), 0);
  }
}

}  // namespace
}  // namespace ochre::test
