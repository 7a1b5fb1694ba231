#pragma once

// Two ways of writing blocks that work on their fields.
#include <random>

#include "weights/format.h"

namespace ochre {

// Whether one format's codes and scales fit another as they are, as those of Q2_0 in groups of 128 fit groups of 64.
bool can_regroup(const Format& from, const Format& to);
void regroup(const Format& from, std::span<const std::byte> blocks, const Format& to, std::span<std::byte> into);

bool has_fp8_codes(const Format& format);
// Encodes such a format with each weight going to either neighbour, at odds that leave its mean as it is.
void encode_stochastically(const Format& format, std::span<const float> weights, std::span<std::byte> blocks,
                           std::seed_seq& seed);

}  // namespace ochre
