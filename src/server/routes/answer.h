#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/generation_options.h"
#include "server/exchange.h"
#include "text/tokenizer.h"

namespace ochre::server {

// An unbroken stretch of a reply: what Anthropic calls a block, and Responses an item.
struct Part {
  enum class Kind : uint8_t { reasoning, content, call };
  Kind kind;
  std::string id;    // random
  std::string text;  // of a call, its arguments
  std::string name;
  std::string call_id;
  // The tokens since the previous part last grew, up to when this one last did. Content leaves out leading markers.
  size_t first_piece = 0;
  size_t end_piece = 0;
};

// What one task has given so far.
struct Answer {
  int index = 0;
  int prompt = 0;  // which of the request's; its choices lie together
  int prompt_length = 0;
  int slot = 0;
  bool begun = false;
  bool done = false;
  Progress progress;
  std::vector<Piece> pieces;
  std::vector<Part> parts;
  int calls = 0;
  bool has_incomplete_call = false;  // generation ended inside the arguments of the last call
  std::vector<float> embedding;

  // All its parts of one kind.
  std::string text(Part::Kind kind) const;
  // It ended for want of tokens or of context.
  bool cut_short() const { return done && (progress.stop == Stop::limit || progress.stop == Stop::context_full); }
  bool is_incomplete() const { return cut_short() || has_incomplete_call; }
  // `part` is an element of `parts`.
  bool is_incomplete(const Part& part) const;
  // In OpenAI's words.
  const char* finish_reason() const { return is_incomplete() ? "length" : calls > 0 ? "tool_calls" : "stop"; }
};

// A prompt counts once, however many choices it has.
struct Usage {
  explicit Usage(std::span<const Answer> answers);

  int prompt = 0;
  int cached = 0;
  int generated = 0;
};

std::string random_id();

// The shapes that several protocols share.
Json describe_timings(const Progress& progress);
Json describe_reading(const Answer& answer);
// The entry of one token, with its `top_logprobs`.
Json describe_logprob(const Tokenizer& tokenizer, const Piece& piece);
// A SerializedArray of such entries. `with_ends`: end tokens are listed too.
Json describe_likelihoods(const Tokenizer& tokenizer, std::span<const Piece> pieces, bool with_ends = false);
// A call's arguments as an object, which is empty if they were cut short.
Json parse_arguments(std::string_view text);

}  // namespace ochre::server
