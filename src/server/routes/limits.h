#pragma once

#include <cstddef>

#include "text/replies/tools.h"  // max_tool_count

// What one request may ask for. docs/limits.md states the same numbers.
namespace ochre::server {

constexpr int most_choices = 128;
constexpr int most_answers = 256;  // prompts times choices
constexpr int most_embeddings = 2048;
constexpr int most_alternatives = 100;
constexpr int most_strings = 64;      // stop strings, or breakers of DRY
constexpr int longest_string = 1024;  // bytes of one of those, or of a text in logit_bias
constexpr int max_message_count = 16384;
// The text of one prompt may have the larger of these.
constexpr size_t least_prompt_limit = size_t{2} << 20;
constexpr size_t bytes_for_position = 16;  // of the context

}  // namespace ochre::server
