// The checks of first use for a small model, on the double. It exits non-zero at the first failure, or is stopped by a
// sanitizer, which is why test_barriers.py needs a process of its own.
#include <cstdio>
#include <cstdlib>

#include "backends/cpu/backend.h"
#include "backends/gpu/backend.h"
#include "backends/gpu/experiments.h"
#include "plan/checks.h"

int main() try {
  using namespace ochre;
  ThreadPool pool(1);
  const gpu::Gpu card = gpu::survey().gpus.at(0);
  gpu::Route route = gpu::Route::native;
  const auto make = [&](const Plan& plan, const Capacity& capacity) {
    return gpu::make_backend(card, plan, capacity, pool, {.route = route, .make_host_experts = cpu::host_experts()});
  };
  const auto report = [](const Check& check) {
    if (check.passed()) return;
    std::fprintf(stderr, "%s\n", check.describe().c_str());
    std::_Exit(1);
  };
  Checks quick(make, pool, false, report);
  quick.projection("Q1_0");
  quick.attention({5, 64, 64, Pairing::halves, true});
  quick.attention({1, 192, 32, Pairing::adjacent, true, false, 160});
  quick.delta_net(32, true);
  quick.hadamard(512);
  quick.stacks("Q8_0");
  quick.host_experts("Q8_0");
  Checks(make, pool, true, report).sampling("Q8_0");
  route = gpu::Route::w4a4;
  gpu::check_experiment(route, quick);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
