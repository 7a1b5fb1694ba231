#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"

namespace ochre {

// With `depth` positions already cached, reads a prompt and then generates tokens.
struct BenchTest {
  int prompt = 0;
  int generated = 0;
  int depth = 0;
  // If not zero, each generated token is a round of speculation over this many rows, of which the first is kept.
  int round_rows = 0;

  int positions() const { return depth + prompt + generated + round_rows; }
  bool is_plain_decoding() const { return prompt == 0 && round_rows <= 1; }
  // "pp512", "tg128", "pp512+tg128 @ d4096".
  std::string name() const;
};

struct BenchOptions {
  int repetitions = 5;
  bool warm_up = true;
  int prompt_piece = 2048;      // tokens in one call to the engine; the last of each gets logits
  std::span<Profile> profiles;  // one for each stage, to gain the steps of the timed runs
};

struct BenchResult {
  BenchTest test;
  std::vector<int64_t> nanoseconds;  // one for each repetition
  // Weights and cache that the average generated token reads. Only for a test without a prompt.
  std::optional<uint64_t> bytes_per_token;

  std::vector<double> tokens_per_second() const;
};

// Times random tokens on sequence 0, without sampling. Whatever the sequence holds counts towards the depth, and the
// depth is left in it, so a series of tests fills each position once.
BenchResult bench(Engine& engine, const BenchTest& test, const BenchOptions& options);

// A prompt and generation for each of some sequences, timed apart.
struct Round {
  int prompt = 0;
  int generated = 0;
  int sequences = 1;
  bool shares_prompt = false;
  int depth = 0;
  double prompt_seconds = 0;
  double generation_seconds = 0;

  int64_t prompt_tokens() const { return int64_t{prompt} * (shares_prompt ? 1 : sequences); }
  int64_t positions() const { return prompt_tokens() + int64_t{generated} * sequences; }
};

// Sequence 0 holds the depth. Generation comes first and is taken back, and then the prompt stays.
Round time_at_depth(Engine& engine, Round round);
// From an empty cache. Each step of generation decodes one token of every sequence, and fetches all their logits.
Round time_together(Engine& engine, Round round);

}  // namespace ochre
