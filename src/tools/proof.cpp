#include "tools/proof.h"

#include <format>

#include "base/error.h"
#include "base/log.h"
#include "engine/gpus.h"

namespace ochre {
namespace {

// A batch reads the weights once, however many guesses it checks.
uint64_t bytes_read_on_card(const Plan& plan, std::span<const int> positions) {
  uint64_t bytes = 0;
  for (const Step& step : plan.steps) {
    const auto* experts = std::get_if<Experts>(&step);
    if (experts == nullptr || !experts->on_host) bytes += Plan::weight_bytes_of(step) * positions.size();
  }
  for (const int position : positions) bytes += plan.cache_bytes_per_token(position);
  return bytes;
}

std::string gigabytes(double rate) {
  return rate >= 1e11 ? std::format("{:.0f} GB/s", rate / 1e9) : std::format("{:.3g} GB/s", rate / 1e9);
}

}  // namespace

UsageMeter::UsageMeter(const Engine& engine, const Speculation& speculation, size_t prompt_length)
    : engine_(engine), speculation_(speculation), prompt_length_(prompt_length), seconds_before_(kernel_seconds()) {}

std::map<std::string, double> UsageMeter::kernel_seconds() const {
  std::map<std::string, double> seconds;
  const auto add = [&](const Engine& engine) {
    for (const Stage& stage : engine.placement().stages) seconds[stage.device] += stage.backend->kernel_seconds();
  };
  add(engine_);
  for (const auto& drafter : speculation_.drafters) {
    if (const Engine* own = drafter->own_engine()) add(*own);
  }
  return seconds;
}

void UsageMeter::count_batch() {
  const size_t held = engine_.tokens(0).size();
  if (held < prompt_length_) return;
  if (positions_.empty()) seconds_before_ = kernel_seconds();
  positions_.push_back(static_cast<int>(held));
}

Usage UsageMeter::usage(const Progress& progress) const {
  Usage usage = positions_.empty() ? Usage{true, progress.prompt_tokens, progress.prompt_seconds}
                                   : Usage{false, progress.generated_tokens - 1, progress.decode_seconds};
  const std::map<std::string, double> seconds = kernel_seconds();
  for (const Stage& stage : engine_.placement().stages) {
    if (!stage.gpu || !stage.is_real_gpu()) continue;
    usage.cards.push_back({*stage.gpu, seconds.at(stage.device) - seconds_before_.at(stage.device),
                           bytes_read_on_card(*stage.plan, positions_)});
  }
  return usage;
}

std::string Proof::describe(const Usage& usage) {
  if (usage.tokens == 0 || usage.seconds <= 0) return "[ GPU use: none, since no token was computed ]";
  std::string line =
      std::format("[ GPU use: {:.1f} t/s{}", usage.tokens / usage.seconds, usage.is_prompt ? " of prompt" : "");
  if (usage.cards.empty()) line += " | no GPU was used";
  for (const CardUsage& card : usage.cards) {
    line +=
        std::format(" | {}: in kernels {:.0f}% of the time", card.gpu.name, 100 * card.kernel_seconds / usage.seconds);
    if (usage.is_prompt) continue;
    line += std::format(", {} a token, {}", byte_count(card.bytes_read / usage.tokens),
                        share_of_bandwidth(card.gpu, card.bytes_read / usage.seconds));
  }
  return line + " ]";
}

// The answer is complete by now, and a failure to measure does not undo it.
std::string Proof::share_of_bandwidth(const gpu::Gpu& gpu, double rate) {
  try {
    double& bandwidth = bandwidths_[gpu.name];
    if (bandwidth == 0) bandwidth = bandwidth_of(gpu);
    return std::format("{:.0f}% of the measured {}", 100 * rate / bandwidth, gigabytes(bandwidth));
  } catch (const Error& error) {
    return std::format("{}, of an unknown bandwidth ({})", gigabytes(rate), error.what());
  }
}

}  // namespace ochre
