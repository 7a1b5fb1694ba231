#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engine/pooling.h"
#include "plan/draw.h"

namespace ochre {

class Grammar;

// Penalises a token that would extend a repetition: by multiplier * base ^ (its length - allowed_length).
struct DrySettings {
  float multiplier = 0;  // zero: off
  float base = 1.75F;
  int allowed_length = 2;
  int window = -1;                                             // the last tokens that are searched; negative: all
  std::vector<std::string> breakers = {"\n", ":", "\"", "*"};  // no repetition reaches across one
};

struct Bias {
  Token token;
  float amount;  // added to the logit; minus infinity bans the token
};

struct GenerationOptions {
  SamplerSettings sampler;
  int penalty_window = 64;  // the last tokens that penalties see, the prompt's included; negative: all
  DrySettings dry;
  std::vector<Bias> biases;  // up to `most_biases`
  std::shared_ptr<Grammar> grammar;
  int max_tokens = -1;             // negative: no limit
  bool ban_end = false;            // end tokens are never drawn
  std::vector<std::string> stops;  // the text ends before the first of these
  bool special = false;            // all control tokens appear in the text
  std::vector<Token> shown;        // these do in any case
  int alternatives = -1;           // from zero: give log-probabilities, with this many of the likeliest tokens
  bool reuses_cache = true;
  std::string cache_namespace;  // a request reuses only what requests with the same value have cached
  bool embeds = false;          // sample nothing, and return the prompt's normed hidden states under `pooling`
  Pooling pooling = Pooling::last;
  std::vector<int> checkpoints;  // lengths of the prompt at which a later one is likely to part from it
};

// Under the model's own distribution, before any bias, penalty or filter.
struct Likelihood {
  Token token;
  float log_probability;
};

// One generated token, and the text that it releases: whole characters, none of which can start a stop string.
struct Piece {
  Token token = 0;
  std::string text;
  float log_probability = 0;
  std::vector<Likelihood> alternatives;  // the likeliest first
};

struct DraftCounts {
  int rounds = 0;
  int guessed = 0;
  int accepted = 0;
  double plain_seconds = 0;  // an estimate of the time that the same tokens would have taken without guesses
};

enum class Stop : uint8_t { end_token, limit, context_full, cancelled, stop_string };

// How an answer stands, or how it ended.
struct Progress {
  Stop stop = Stop::limit;
  std::string stop_string;
  int cached_tokens = 0;     // of the prompt, found in the cache
  int prompt_tokens = 0;     // of the prompt, evaluated
  int generated_tokens = 0;  // an end token included; the first is the prompt's work, and costs no decoding
  double prompt_seconds = 0;
  double decode_seconds = 0;
  DraftCounts drafts;
};

}  // namespace ochre
