#pragma once

#include <cstddef>
#include <string_view>

#include "server/exchange.h"

namespace ochre::server {

constexpr size_t deepest_nesting = 128;
constexpr size_t most_members = 16384;  // of one object
constexpr size_t most_values = 2 << 20;
// Strings, keys, objects and arrays. Each costs several times what a number does, and again in every copy.
constexpr size_t most_allocations = 1 << 19;

// A JSON object within the limits above, in linear time. No text at all is an empty object. Else a Refusal.
Json parse_body(std::string_view text);

}  // namespace ochre::server
