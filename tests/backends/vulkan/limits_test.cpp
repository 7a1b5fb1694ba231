// These run through the double of the loader, with allocations of at most 9 MiB.
#include <gtest/gtest.h>

#include <algorithm>

#include "backends/cpu/backend.h"
#include "backends/vulkan/backend.h"
#include "backends/vulkan/stream.h"
#include "base/shared_library.h"
#include "plan/checks.h"
#include "support/files.h"
#include "weights/format.h"

namespace ochre::test {
namespace {

class Limits : public testing::Test {
 protected:
  static int submissions() {
    int (*count)() = nullptr;
    SharedLibrary({vulkan::api().library}, "no double").bind(count, "vulkan_double_submissions");
    return count();
  }

  gpu::Gpu gpu_ = vulkan::survey().devices.at(0).gpu;
  ThreadPool pool_{2};
  MakeBackend make_ = [this](const Plan& plan, const Capacity& capacity) {
    return vulkan::make_backend(gpu_, plan, capacity, pool_, {.make_host_experts = cpu::host_experts()});
  };
  Comparison rig_{make_, pool_};
};

TEST_F(Limits, AMatrixMayBeLargerThanAnyAllocation) {
  constexpr int width = 7936;
  const Matrix table = rig_.matrix("F32", width, 330);
  ASSERT_GT(table->bytes(), vulkan::Stream(gpu_, gpu::Route::native).largest_allocation());
  // The rows of one batch must fit in an allocation, so the comparison's 300 are cut down.
  Comparison rig(
      [&](const Plan& plan, Capacity capacity) {
        capacity.rows = 8;
        return make_(plan, capacity);
      },
      pool_);
  rig.load(
      {.widths = {width, 330 + 32},
       .steps = {Embed{table}, Project{0, {}, {{table}, {rig_.matrix("F32", width, 32)}}, Combine::join, 1},
                 Project{1, {}, {{rig_.matrix("F32", 330 + 32, width)}}, Combine::residual, 0}, Score{{}, table}}});
  EXPECT_LT(rig.error(Comparison::rows(0, 8, Phase::prompt)), 0.002);
  EXPECT_LT(rig.error(Comparison::rows(8, 3, Phase::decode)), 0.002);
}

TEST_F(Limits, ACacheLargerThanAnyAllocationIsRefused) {
  const auto rotation = std::make_shared<Rotation>(Pairing::halves, std::vector<double>{1});
  const Plan plan{.widths = {3 * 256, 256}, .steps = {Attend{0, 1, 1, 256, {}, {}, rotation, 1}}};
  EXPECT_TRUE(fails_with("lower -c", [&] { make_(plan, {.pages = 200}); }));
}

TEST_F(Limits, LongWorkIsCutIntoShortSubmissions) {
  constexpr int groups = 40;
  vulkan::Stream stream(gpu_, gpu::Route::native);
  auto* sums = stream.allocate<uint32_t>(groups, 0);
  const vulkan::SumArguments arguments{stream.allocate<std::byte>(groups * vulkan::summed_bytes, 1), sums};
  const vulkan::Work work{.plain_operations = 1e12};
  const auto queue = [&] { stream.dispatch({"sum", 256}, {1, groups, work}, arguments); };
  const vulkan::Stream::Graph graph = stream.record(queue);
  for (const bool replays : {false, true, true}) {
    const int before = submissions();
    replays ? stream.replay(graph) : queue();
    stream.wait();
    EXPECT_GE(submissions() - before, work.seconds() / 0.5);
  }
  const std::span<uint32_t> found = stream.allocate_pinned<uint32_t>(groups);
  stream.download(found, sums);
  stream.wait();
  EXPECT_EQ(std::ranges::count(found, 3U * 0x01010101 * (vulkan::summed_bytes / 4)), groups);
}

TEST_F(Limits, ExpertsOnTheHostCrossInEveryLayout) {
  int count = 0;
  Checks checks(make_, pool_, false, [&](const Check& check) {
    EXPECT_TRUE(check.passed()) << check.describe();
    ++count;
  });
  for (const Format* format : formats()) checks.host_experts(format->name);
  EXPECT_EQ(count, 2 * formats().size());
}

}  // namespace
}  // namespace ochre::test
