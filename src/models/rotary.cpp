#include "models/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ochre {
namespace {

// Pairs that turn often within the original context keep their frequency. Those that turn seldom are slowed by the
// whole factor, and a ramp joins the two.
void apply_yarn(const Source& source, const RotaryStyle& style, double base, Rotation& rotation) {
  const double factor = scaling_factor(source);
  const int width = 2 * rotation.pairs();
  const auto pair_turning = [&](double turns) {
    return width * std::log(original_context(source) / (2 * std::numbers::pi * turns)) / (2 * std::log(base));
  };
  const double fast = pair_turning(source.real("rope.scaling.yarn_beta_fast", 32));
  const double slow = pair_turning(source.real("rope.scaling.yarn_beta_slow", 1));
  const double low = std::clamp(style.rounds_ramp ? std::floor(fast) : fast, 0.0, 1e9);
  const double high = std::min(width - 1.0, style.rounds_ramp ? std::ceil(slow) : slow);
  for (int pair = 0; pair < rotation.pairs(); ++pair) {
    const double ramp = std::clamp((pair - low) / std::max(0.001, high - low), 0.0, 1.0);
    rotation.frequencies[pair] *= 1 - ramp + ramp / factor;
  }
  const double growth = 0.1 * std::log(factor);
  if (factor > 1 && style.grows) {
    rotation.magnitude *= (1 + growth) / (1 + growth * source.real("rope.scaling.yarn_log_multiplier", 0));
  }
}

Rotation unscaled(const Source& source, Pairing pairing, int width, int head_size, double base) {
  if (width % 2 != 0 || width > head_size) source.refuse("cannot rotate {} of a head's {} values", width, head_size);
  if (!(base > 1)) source.refuse("the rotation base is {}, but must be above 1", base);
  Rotation rotation{pairing};
  for (int pair = 0; pair < width / 2; ++pair) rotation.frequencies.push_back(std::pow(base, -2.0 * pair / width));
  return rotation;
}

}  // namespace

// Older files say `rope.scale_linear`, and some write 0 for no scaling.
double scaling_factor(const Source& source) {
  const double stated = source.real("rope.scaling.factor", source.real("rope.scale_linear", 0));
  return stated == 0 ? 1 : stated;
}

int original_context(const Source& source) {
  const int stated = source.count_or_zero("rope.scaling.original_context_length");
  return stated > 0 ? stated : source.count("context_length");
}

std::shared_ptr<const Rotation> read_rotation(Source& source, const RotaryStyle& style) {
  const double wanted_base = source.overrides().rope_base;
  const double base = wanted_base != 0 ? wanted_base : source.real("rope.freq_base", 10000);
  Rotation rotation =
      unscaled(source, style.pairing, source.count("rope.dimension_count", style.head_size), style.head_size, base);
  rotation.magnitude = source.real("rope.scaling.attn_factor", 1);
  if (rotation.magnitude == 0) source.refuse("its 'rope.scaling.attn_factor' is 0; convert the model again");
  if (source.has("rope_freqs.weight")) {
    const std::vector<float> divisors = source.vector("rope_freqs.weight", rotation.pairs());
    for (int pair = 0; pair < rotation.pairs(); ++pair) {
      if (!(divisors[pair] > 0)) source.refuse("'rope_freqs.weight' holds {}; convert the model again", divisors[pair]);
      rotation.frequencies[pair] /= divisors[pair];
    }
  }

  const std::string scaling = source.text("rope.scaling.type", "linear");
  if (scaling == "yarn") {
    apply_yarn(source, style, base, rotation);
  } else if (scaling == "linear") {
    for (double& frequency : rotation.frequencies) frequency /= scaling_factor(source);
  } else if (scaling != "none") {
    source.refuse("its rotation scaling is '{}', and ochre knows none, linear and yarn; use another model", scaling);
  }
  return std::make_shared<const Rotation>(std::move(rotation));
}

std::shared_ptr<const Rotation> read_local_rotation(const Source& source, int head_size) {
  return std::make_shared<const Rotation>(unscaled(source, Pairing::halves,
                                                   source.count("rope.dimension_count_swa", head_size), head_size,
                                                   source.real("rope.freq_base_swa", 10000)));
}

}  // namespace ochre
