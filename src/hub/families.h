#pragma once

#include <cstdint>
#include <optional>

#include "hub/configuration.h"
#include "hub/json.h"

namespace ochre::hub {

constexpr int64_t largest_extent = 1 << 24;
constexpr int64_t largest_small_count = 4096;  // of layers, heads, experts and a head's elements

// Settings that must lie between 1 and `limit`, or above 0.
int64_t count(const Json& value, int64_t limit, std::optional<int64_t> fallback = {});
double positive(const Json& value, std::optional<double> fallback = {});
// Refuses a setting that is valid, but that GGUF has no way to state. `wanted` says what it would have to be.
void require(bool met, const Json& setting, std::string_view wanted);

// Those of the layers with full attention, if the configuration tells layers apart.
Json rotation_settings(const Json& config);

// Adds what only the model's family has, once all that is common has been read.
void describe_family(const Json& config, Configuration& model);

}  // namespace ochre::hub
