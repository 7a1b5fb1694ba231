#include "server/memory_estimates.h"

#include <algorithm>
#include <string>

#include "server/body.h"

namespace ochre::server {
namespace {

constexpr size_t text_copy_count = 6;
constexpr size_t bytes_per_json_value = 32;
constexpr size_t bytes_per_json_allocation = 160;

// /completion repeats the prompt's text and the biases in each result.
constexpr size_t bytes_per_task = 4096;
constexpr size_t bytes_per_prompt_token = 24;
constexpr size_t bytes_per_bias = 400;
constexpr size_t bytes_per_embedding_value = 28;

constexpr size_t bytes_per_piece = 192;
// The text of one log-probability, in which each byte of the token appears in a string and as a number.
constexpr size_t bytes_per_logprob = 60;
constexpr size_t bytes_per_logprob_token_byte = 6;

}  // namespace

size_t estimate_body_bytes(std::string_view text) {
  size_t comma_count = 0;
  size_t allocation_count = 0;
  bool is_in_string = false;
  for (size_t index = 0; index < text.size(); ++index) {
    const char character = text[index];
    if (is_in_string) {
      index += character == '\\' ? 1 : 0;
      is_in_string = character != '"';
    } else {
      is_in_string = character == '"';
      comma_count += character == ',' ? 1 : 0;
      allocation_count += is_in_string || character == '[' || character == '{' ? 1 : 0;
    }
  }
  return text.size() * text_copy_count + std::min(comma_count, most_values) * bytes_per_json_value +
         std::min(allocation_count, most_allocations) * bytes_per_json_allocation;
}

size_t estimate_task_bytes(size_t prompt_token_count, const GenerationOptions& options) {
  size_t bytes = bytes_per_task + prompt_token_count * bytes_per_prompt_token + options.biases.size() * bytes_per_bias;
  for (const auto* strings : {&options.stops, &options.dry.breakers}) {
    for (const std::string& text : *strings) bytes += text.size() * text_copy_count;
  }
  return bytes;
}

size_t estimate_embedding_bytes(size_t value_count) {
  return value_count * bytes_per_embedding_value;
}

size_t estimate_piece_bytes(const Piece& piece, const Tokenizer& tokenizer, size_t logprob_copy_count) {
  size_t bytes =
      bytes_per_piece + piece.text.size() * text_copy_count + piece.alternatives.capacity() * sizeof(Likelihood);
  if (logprob_copy_count == 0) return bytes;
  const auto add_logprob = [&](Token token) {
    const size_t token_bytes = token < tokenizer.size() ? tokenizer.piece(token, true).size() : 0;
    bytes += (bytes_per_logprob + token_bytes * bytes_per_logprob_token_byte) * logprob_copy_count;
  };
  add_logprob(piece.token);
  for (const Likelihood& alternative : piece.alternatives) add_logprob(alternative.token);
  return bytes;
}

}  // namespace ochre::server
