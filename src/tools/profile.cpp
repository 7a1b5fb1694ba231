#include "tools/profile.h"

#include <algorithm>

#include "backends/cpu/backend.h"
#include "base/log.h"
#include "engine/gpus.h"

namespace ochre {
namespace {

double operations_of(const Step& step, const BenchTest& test) {
  const auto* experts = std::get_if<Experts>(&step);
  if (std::holds_alternative<Embed>(step) || (std::holds_alternative<Score>(step) && test.prompt > 0)) return 0;
  double weights = 0;
  for (const Matrix& matrix : uses_of(step).matrices) weights += matrix->elements();
  if (experts != nullptr) weights = weights * experts->routing.used / experts->routing.experts;
  return 2 * weights * std::max(test.round_rows, 1);
}

double bytes_of(const Plan& plan, const Step& step, const BenchTest& test) {
  double cache = 0;
  for (int token = 0; token < test.generated; ++token) cache += plan.cache_bytes_of(step, test.depth + token);
  return Plan::weight_bytes_of(step) + cache / test.generated;
}

}  // namespace

std::optional<double> Bandwidths::of(const std::optional<gpu::Gpu>& gpu, ThreadPool& pool) {
  const auto [entry, is_new] = rates_.try_emplace(gpu ? gpu->name : describe_threads(pool.size()));
  try {
    if (is_new) entry->second = gpu ? bandwidth_of(*gpu) : cpu::measure_bandwidth(pool);
  } catch (const DeviceError&) {
    throw;
  } catch (const Error& error) {
    log_line(error.what());
  }
  return entry->second;
}

std::vector<KindShare> profile(Engine& engine, const BenchTest& test, BenchOptions options, Bandwidths& bandwidths) {
  const std::vector<Stage>& stages = engine.placement().stages;
  std::vector<Profile> profiles(stages.size());
  options.repetitions = 1;
  options.warm_up = false;
  options.profiles = profiles;
  bench(engine, test, options);

  std::vector<KindShare> shares;
  for (size_t index = 0; index < stages.size(); ++index) {
    const Stage& stage = stages[index];
    const size_t first = shares.size();
    for (const Step& step : stage.plan->steps) {
      const std::string kind = kind_of(step);
      if (!profiles[index].contains(kind)) continue;
      auto share = std::ranges::find(shares.begin() + first, shares.end(), kind, &KindShare::kind);
      if (share == shares.end())
        share = shares.insert(share, {stage.device, kind, 0, profiles[index][kind] / (test.prompt + test.generated)});
      ++share->steps;
      share->operations += operations_of(step, test);
      if (!test.is_plain_decoding()) continue;
      const auto* experts = std::get_if<Experts>(&step);
      share->bytes = share->bytes.value_or(0) + bytes_of(*stage.plan, step, test);
      share->bandwidth =
          bandwidths.of(experts != nullptr && experts->on_host ? std::nullopt : stage.gpu, *engine.pool());
    }
  }
  return shares;
}

}  // namespace ochre
