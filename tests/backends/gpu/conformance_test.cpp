#include "support/conformance.h"

#include <cstdlib>

#include "backends/gpu/backend.h"
#include "backends/gpu/doubles.h"

namespace ochre::test {
namespace {

BackendUnderTest on_double(const std::string& chip, std::vector<std::string> formats,
                           const gpu::Options& options = {}) {
  const auto make = [=](const Plan& plan, const Capacity& capacity, ThreadPool& pool) -> std::unique_ptr<Backend> {
    if (!has_double(chip, options.route)) return nullptr;
    setenv("HIP_DOUBLE_CHIP", chip.c_str(), 1);  // the double reads it again at each launch
    const Variable library("OCHRE_HIP_LIBRARY", double_library);
    return gpu::make_backend(gpu::survey().gpus.at(0), plan, capacity, pool, options);
  };
  if (std::getenv("OCHRE_FULL") != nullptr) formats.clear();
  return {chip + "_" + gpu::route_name(options.route), make, formats, true};
}

BackendUnderTest on_card(const std::string& name, bool graphs) {
  return {name, [=](const Plan& plan, const Capacity& capacity, ThreadPool& pool) {
            const gpu::Survey found = gpu::survey();
            return found.gpus.empty() ? nullptr
                                      : gpu::make_backend(found.gpus.front(), plan, capacity, pool, {.graphs = graphs});
          }};
}

// Every format on one family, and every family on a few formats.
INSTANTIATE_TEST_SUITE_P(Double, Conformance,
                         testing::Values(on_double("gfx1201", {}), on_double("gfx1100", {"Q1_0", "Q6_K", "2OF4_FP8"}),
                                         on_double("gfx1030", {"Q2_0", "Q4_K", "Q2_K"}, {.graphs = false}),
                                         on_double("gfx90a", {"Q8_0", "MXFP4", "IQ2_XS"}),
                                         on_double("gfx90a", {"Q4_0", "BF16"}, {.route = gpu::Route::portable})),
                         testing::PrintToStringParamName());

INSTANTIATE_TEST_SUITE_P(Card, Conformance, testing::Values(on_card("graphs", true), on_card("launches", false)),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ochre::test
