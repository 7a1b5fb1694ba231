#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/numbers.h"
#include "plan/draw.h"

namespace ochre {

// How one row's token is chosen.
struct Sampling {
  SamplerSettings settings;
  std::vector<Adjustment> adjustments;  // of distinct tokens: those of the sequence, biased ones and end tokens
  // If set, only a token whose bit it gives is drawn: bit t % 32 of word t / 32. A GPU calls it while it computes the
  // logits. The result need last only until the next such call.
  std::function<std::span<const uint32_t>()> allowed;
};

// The plain definition: the mask, adjustments, top-k, top-p, min-p, then temperature. `position` is the row's own.
// The logits must be finite.
Token sample(std::span<const float> logits, const Sampling& sampling, int position);

}  // namespace ochre
