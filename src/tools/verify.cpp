#include "tools/verify.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "backends/cpu/backend.h"
#include "backends/gpu/experiments.h"
#include "base/error.h"
#include "engine/first_use.h"
#include "engine/gpus.h"
#include "models/random_model.h"
#include "weights/format.h"

namespace ochre {
namespace {

// One for every family and route.
constexpr double perplexity_tolerance = 0.02;
// Both sides round their activations. A wrong kernel gives 0.1 or more.
constexpr double divergence_tolerance = 0.02;

std::vector<double> log_softmax(std::span<const float> logits) {
  const double highest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - highest);
  const double offset = highest + std::log(total);
  std::vector<double> result(logits.begin(), logits.end());
  for (double& value : result) value -= offset;
  return result;
}

// Row i predicts the token of row i + 1; the last row of `rows` only supplies a token.
double perplexity(std::span<const float> logits, std::span<const Row> rows) {
  const size_t count = rows.size() - 1;
  const size_t width = logits.size() / count;
  double loss = 0;
  for (size_t i = 0; i < count; ++i) loss -= log_softmax(logits.subspan(i * width, width))[rows[i + 1].token];
  return std::exp(loss / count);
}

double mean_divergence(std::span<const float> base, std::span<const float> other, size_t width) {
  double total = 0;
  for (size_t first = 0; first < base.size(); first += width) {
    const std::vector<double> p = log_softmax(base.subspan(first, width));
    const std::vector<double> q = log_softmax(other.subspan(first, width));
    for (size_t i = 0; i < width; ++i) total += std::exp(p[i]) * (p[i] - q[i]);
  }
  return total * width / base.size();
}

// The text is the reference's own favourite continuation, which a wrong model finds far less likely.
void check_built_in_model(Checks& checks, bool quick) {
  checks.group("model", "built-in", [&](Comparison& rig) {
    const ModelShape shape{
        .formats = {"Q8_0", "Q4_0", "Q1_0"}, .width = 128, .feed_forward = 128, .heads = 2, .kv_heads = 1};
    rig.load(describe_model(random_model(shape)).plan);
    const int length = quick ? 24 : 160;
    std::vector<Row> rows = Comparison::rows(0, length + 1, Phase::prompt);
    std::vector<float> expected;
    for (int i = 0; i < length; ++i) {
      const std::vector<float> logits = rig.run_reference({&rows[i], 1}).logits;
      rows[i + 1].token = sample(logits, {{.temperature = 0.3F}}, i);
      expected.insert(expected.end(), logits.begin(), logits.end());
    }
    for (const Phase phase : {Phase::prompt, Phase::decode}) {
      for (Row& row : rows) row.phase = phase;
      const double found = perplexity(rig.run(std::span(rows).first(length)).logits, rows);
      checks.record(std::format("{} perplexity {:.2f}", phase == Phase::prompt ? "prompt" : "decode", found),
                    std::abs(found / perplexity(expected, rows) - 1), perplexity_tolerance);
    }
  });
}

}  // namespace

Verifier::Verifier(const EngineOptions& options) : options_(options), gpu_(choose_gpu(options)) {
  options_.checks_first_use = false;
  if (gpu_) fingerprint_of(*gpu_, options.route);  // refuses a chip with no kernels
  gpu::require_hardware(gpu_ ? &*gpu_ : nullptr, options.route);
}

std::string Verifier::device() const {
  if (!gpu_) return wants_gpu(options_) ? "CPU (no GPU found)" : "CPU";
  return std::format("{} ({}), target {}, {} route", gpu_->name, gpu_->description, gpu_->target,
                     gpu::route_name(options_.route));
}

Checks Verifier::make_checks(ThreadPool& pool, bool quick, const Checks::Report& report) {
  const auto make = [&](const Plan& plan, const Capacity& capacity) {
    if (!gpu_) return make_host_backend(options_, plan, capacity, pool);
    return make_gpu_backend(*gpu_, plan, capacity, pool,
                            {options_.route, options_.graphs, tuned_geometry(*gpu_, options_.route),
                             cpu::host_experts(options_.cpu_target)});
  };
  return {make, pool, !quick, report};
}

void Verifier::check_formats(std::span<const Format* const> chosen, bool quick, const Checks::Report& report) {
  ThreadPool pool(options_.threads);
  Checks checks = make_checks(pool, quick, report);
  if (gpu::is_experiment(options_.route)) return gpu::check_experiment(options_.route, checks);
  std::set<LayoutId> layouts;
  for (const Format* format : chosen) {
    if (!layouts.insert(format->layout).second) continue;
    checks.embedding(format->name);
    checks.projection(format->name);
    checks.stacks(format->name);
    if (gpu_) checks.host_experts(format->name);
  }
}

void Verifier::check_others(bool quick, const Checks::Report& report) {
  if (gpu::is_experiment(options_.route)) return;
  ThreadPool pool(options_.threads);
  Checks checks = make_checks(pool, quick, report);
  checks.attention({1, 64, 64, Pairing::adjacent, false});
  checks.attention({3, 128, 128, Pairing::halves, true});
  checks.attention({5, 34, 34, Pairing::adjacent, true});
  checks.attention({1, 256, 64, Pairing::halves, true});
  checks.attention({2, 64, 64, Pairing::halves, true, true});
  checks.attention({2, 128, 64, Pairing::halves, true, false, 0, CacheType::q8_0, CacheType::q4_0});
  checks.attention({2, 64, 64, Pairing::halves, false, false, 0, CacheType::q4_0, CacheType::q8_0});
  checks.attention({3, 192, 32, Pairing::adjacent, true, false, 160});
  checks.attention({2, 288, 288, Pairing::halves, true, true});
  checks.delta_net(32, true);
  checks.delta_net(128, false);
  checks.hadamard(quick ? 64 : Hadamard::largest_block);
  if (!quick) {
    checks.attention({6, 256, 64, Pairing::halves, true, true, 0, CacheType::q4_0, CacheType::q4_0});
    checks.attention({17, 576, 64, Pairing::adjacent, true, false, 512});
    checks.attention({5, 576, 64, Pairing::adjacent, true, true, 512, CacheType::q8_0, CacheType::q8_0});
    checks.attention({4, 512, 512, Pairing::halves, true, false, 0, CacheType::q4_0, CacheType::q8_0});
    checks.attention({1, 128, 128, Pairing::adjacent, false});
    checks.attention({9, 80, 32, Pairing::halves, false});
    checks.attention({3, 64, 64, Pairing::halves, false});
    checks.attention({2, 160, 160, Pairing::adjacent, false});
    checks.attention({6, 256, 64, Pairing::halves, true});
  }
  checks.sampling("Q8_0");
  check_built_in_model(checks, quick);
}

void Verifier::check_model(const gguf::File& file, const Checks::Report& report) const {
  constexpr int length = 32;
  EngineOptions options = options_;
  options.context = length;
  options.purpose = Purpose::measurement;
  Engine subject(file, options);
  options.device = gpu_ ? "cpu" : "reference";
  options.requires_gpu = false;
  Engine base(file, options);

  const int vocabulary = base.model().vocabulary;
  std::vector<Row> rows = Comparison::rows(0, length + 1, Phase::decode);
  rows.front().token %= vocabulary;
  std::vector<float> expected;
  for (int i = 0; i < length; ++i) {
    const std::vector<float>& logits = base.run({&rows[i], 1}).logits;
    rows[i + 1].token = sample(logits, {}, i);
    expected.insert(expected.end(), logits.begin(), logits.end());
  }
  for (const Phase phase : {Phase::prompt, Phase::decode}) {
    std::vector<float> found;
    const int at_once = phase == Phase::prompt ? length : 1;
    subject.truncate(0, 0);
    for (Row& row : rows) row.phase = phase;
    for (int first = 0; first < length; first += at_once) {
      const std::vector<float>& logits = subject.run(std::span(rows).subspan(first, at_once)).logits;
      found.insert(found.end(), logits.begin(), logits.end());
    }
    report({"model", file.path.filename().string(),
            std::format("{} KL from {}", phase == Phase::prompt ? "prompt" : "decode", options.device),
            mean_divergence(expected, found, vocabulary), divergence_tolerance});
  }
}

}  // namespace ochre
