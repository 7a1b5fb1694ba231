#pragma once

// The parts of sampling that the host and the GPU share. Freestanding.
#include <stdint.h>

#include "base/numbers.h"

namespace ochre {

struct SamplerSettings {
  float temperature = 0.8F;  // zero or less: the most likely token
  int32_t top_k = 40;        // zero or less: off
  float top_p = 0.95F;
  float min_p = 0.05F;
  float repeat_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  uint32_t seed = 0;
};

constexpr int most_biases = 4096;

// What changes one token's logit, in this order.
struct Adjustment {
  Token token;
  float bias = 0;     // added; minus infinity bans the token
  int32_t count = 0;  // of recent occurrences, for the penalties
  float cost = 0;     // subtracted
};

// Below every adjusted logit, so that even a banned token goes before one that a mask rules out.
constexpr float masked_logit = -0x1p127F;

// Finite whatever the settings, so that ranks stay defined.
constexpr float adjusted(float logit, const Adjustment& adjustment, const SamplerSettings& settings) {
  if (logit == masked_logit) return logit;
  logit += adjustment.bias;
  if (adjustment.count > 0) {
    logit = logit > 0 ? logit / settings.repeat_penalty : logit * settings.repeat_penalty;
    logit -= static_cast<float>(adjustment.count) * settings.frequency_penalty + settings.presence_penalty;
  }
  return __builtin_fminf(__builtin_fmaxf(logit - adjustment.cost, -0x1p126F), 0x1p126F);
}

// Uniform in (0, 1), and a function of its arguments alone. Each candidate gets its own number, and the winner has the
// largest logit / temperature - log(-log(u)). That draws from the softmax in any order of evaluation.
constexpr float uniform_noise(uint32_t seed, int position, Token token) {
  const auto mix = [](uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  };
  const uint64_t stream = mix((uint64_t{seed} << 32 | static_cast<uint32_t>(position)) + 0x9E3779B97F4A7C15);
  const uint64_t bits = mix(stream + static_cast<uint32_t>(token) * 0x9E3779B97F4A7C15);
  return (static_cast<float>(static_cast<uint32_t>(bits >> 41)) + 0.5F) * 0x1p-23F;
}

}  // namespace ochre
