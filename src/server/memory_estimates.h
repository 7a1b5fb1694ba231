#pragma once

#include <cstddef>
#include <string_view>

#include "engine/generation_options.h"
#include "text/tokenizer.h"

// Upper estimates, in bytes, of the peak memory of a request's parts. Each includes the copies that the routes make.
namespace ochre::server {

// For a request body while it is parsed and handled. `text` need not be valid JSON.
size_t estimate_body_bytes(std::string_view text);
// For one task before it generates.
size_t estimate_task_bytes(size_t prompt_token_count, const GenerationOptions& options);
size_t estimate_embedding_bytes(size_t value_count);
// For one generated token. `logprob_copy_count` is how many copies of its serialized log-probabilities exist at once.
size_t estimate_piece_bytes(const Piece& piece, const Tokenizer& tokenizer, size_t logprob_copy_count);

}  // namespace ochre::server
