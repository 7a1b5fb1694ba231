#pragma once

// What the host and the kernels agree on: each kernel's one argument, and its workgroup's shape. Freestanding.
#include <stdint.h>

#include "backends/device/records.h"
#include "plan/cache_type.h"
#include "plan/gating.h"

namespace ochre::gpu {

constexpr int thin_rows = 4;  // of one workgroup, in a float matrix that has few
constexpr int common_threads = 256;
constexpr int prompt_tile = 128;  // slots, and matrix rows, that one workgroup covers
constexpr int sample_threads = 1024;

// Divides numbers below 2^31 by a multiplication. A true division takes a GPU a hundred cycles or more, and a decode
// launch lasts only a few thousand.
struct Divisor {
  struct Result {
    int quotient;
    int remainder;
  };

  Divisor() = default;
  constexpr Divisor(uint32_t divisor)
      : value(divisor),
        shift(divisor > 1 ? 32 - __builtin_clz(divisor - 1) : 0),
        inverse(divide_up(uint64_t{1} << (31 + shift), divisor)) {}

  constexpr Result divide(uint32_t number) const {
    const uint32_t quotient = static_cast<uint32_t>(uint64_t{number << 1} * inverse >> 32) >> shift;
    return {static_cast<int>(quotient), static_cast<int>(number - quotient * value)};
  }

  uint32_t value;
  uint32_t shift;
  uint32_t inverse;
};

// Where vectors lie when each slot has `fan` of them, numbered slot * fan + run.
struct Runs {
  int32_t slot_stride;
  int32_t fan = 1;
  int32_t run_stride = 0;

  constexpr int64_t offset(unsigned index) const {
    if (fan == 1) return int64_t{index} * slot_stride;
    return int64_t{index / fan} * slot_stride + index % fan * run_stride;
  }
};

struct NormWeights {
  const float* weights;  // null: no norm
  float epsilon;
};

// ---- Decoding

struct StageArguments {
  const float* input;
  Runs runs;
  const int32_t* sources;  // the slot of `input` for each staged one; null: the same
  Staged staged;
};

struct MatrixPart {
  const char* bands;
  const float* bias;  // may be null
  int32_t rows;       // zero: no such part
  int32_t first_output;
};

enum class Finish : int32_t {
  store,
  add,          // to the output
  gate_pair,    // gating(part 0, part 1)
  gate_stored,  // gating(the product, the output)
};

// Up to three matrices of one layout and width.
struct Product {
  MatrixPart parts[3];
  int32_t blocks;
  int32_t slots;
  Finish finish;
  Runs output_runs;
  float* output;
  Gating gating;
};

// In a product with a stack, each slot has `fan` vectors, and a part's rows are those of one matrix.
enum class Stacking : int32_t {
  none,
  by_run,    // vector i meets matrix i % fan
  by_pick,   // a slot's input meets the matrix of each of its picks
  of_picks,  // each vector meets the matrix of its pick; decoding adds up a slot's products
};

struct Stack {
  Stacking stacking;
  int32_t fan;
  const Picked* picks;  // [slot][fan]
};

// A row is cut into slices of `slice_blocks` blocks, which are summed apart and then added in order. A strand is one
// slice of one band (two bands for a gate pair); the dot kernel gives each 32 lanes. Decoding weighs a pick as it
// applies the gate.
struct DecodeArguments {
  Divisor teams;          // that share a band: each has one slot, or `few_slots`
  Divisor matrix_slices;  // fewer than `slices` when several picks are added up
  int32_t slice_blocks;
  int32_t slices;
  int32_t strands;
  int32_t strand_runs;  // the dot kernel's
  int32_t threads;
  Product product;
  Stack stack;
  Divisor fan;
  Divisor band_strands;  // `strands` again; these three are the tile kernel's
  int32_t bands;         // in all
  int32_t group_bands;   // in one workgroup
  // For logits that the host wants; otherwise null. It is laid out as the output.
  float* delivered;
  int32_t* faults;  // [slot]
  float cap;        // of logits; zero: none
  Staged input;
  Staged next;
};

// ---- Prompts

struct NarrowArguments {
  const float* input;
  Runs runs;
  const float* norm;  // may be null
  int32_t width;
  float epsilon;
  Narrowed output;
};

struct PromptArguments {
  Product product;
  Narrowed input;
  Stack stack;
  const int32_t* members;  // with picks: [matrix][up to `slots`], the vectors that meet it
  const int32_t* counts;
  int32_t group_slots;  // of one workgroup: `prompt_tile` or half of it
};

struct EmbedArguments {
  const char* bands;
  const Slot* slots;
  float* output;
  int32_t width;
  float scale;
};

struct BlendArguments {
  const float* from;
  float* to;
  Runs from_runs;
  Runs to_runs;
  NormWeights norm;
  int32_t length;
  int32_t adds;
  float scale;
  Staged next;
};

constexpr int hadamard_columns = 1024;  // of one workgroup

struct HadamardArguments {
  const float* from;
  float* to;
  const float* signs;
  NormWeights norm;
  int32_t width;
  int32_t block;
  int32_t undoes;
  int32_t turns;
  int32_t head_size;
  Staged next;
};

// ---- Experts

constexpr int most_experts = 1024;
constexpr int most_expert_groups = 32;

struct RouteArguments {
  const float* scores;
  const float* biases;  // may be null
  const float* scales;
  Picked* picks;
  int32_t score_width;
  int32_t experts;
  int32_t used;
  int32_t groups;
  int32_t used_groups;
  int32_t sigmoid;
  int32_t normalises;
};

struct MemberArguments {
  const Picked* picks;
  int32_t* members;
  int32_t* counts;
  int32_t slots;
  int32_t used;
};

constexpr int fetched_columns = 256;  // by one workgroup

struct FetchArguments {
  const char* tiles;  // in the host's memory
  char* bands;
  const int32_t* counts;  // of each matrix's members; one with none is left
  int32_t matrix_bands;
  int32_t columns;
  int32_t tile_rows;  // 8, 16 or 32
};

// The first four may be null.
struct MixArguments {
  const float* sums;     // [slot][width], from the host
  const float* results;  // [slot][pick][width]
  const float* biases;   // [expert][width]
  const float* shared;
  const float* shared_scores;
  const Picked* picks;
  float* output;
  int32_t score_width;
  int32_t used;
  int32_t width;
  int32_t adds;
};

// ---- The delta net

constexpr int delta_threads = 512;

struct DeltaArguments {
  const Slot* slots;
  const float* input;
  const float* taps;
  const float* decay_rates;
  const float* decay_biases;
  NormWeights norm;
  float* states;  // [place][value head]
  float* output;
  int32_t input_width;
  int32_t key_heads;
  int32_t value_heads;
  int32_t size;
  int32_t tiled;
  float length_epsilon;
  Staged next;
};

// ---- Attention

constexpr int no_window = 1 << 30;

// `cache.h` has the cache's layout.
struct Attention {
  const Slot* slots;
  const int32_t* page_table;
  char* cache;
  float* heads_in;     // a slot's query, key and value heads, after any gates; `rotate` finishes the queries in place
  const float* sinks;  // may be null
  int32_t input_width;
  int32_t slot_count;
  int32_t heads;
  int32_t kv_heads;
  int32_t head_size;
  int32_t value_size;
  int32_t padded_size;
  int32_t window;
  int32_t latent;
  int32_t gated;
  CacheType key_type;
  CacheType value_type;
  int32_t key_bytes;   // of one page and head
  int32_t page_bytes;  // with its values
};

// What is done to a head before it attends or enters the cache.
struct Turning {
  const float* factors;  // [position][pair][cos, sin]
  NormWeights query_norm;
  NormWeights key_norm;
  NormWeights value_norm;
  int32_t key_heads;  // zero if the cache is borrowed
  int32_t pairs;
  int32_t adjacent;
  float scale;
  float sharpening;
  int32_t sharpening_period;
};

// The fewest values of a padded head that one prompt workgroup covers. A family with the registers covers more, and
// ends the workgroups that are left over.
constexpr int least_prompt_values(int padded_size) {
  return padded_size <= 128 ? padded_size : 64;
}

// A decode slot's pages are dealt into at most `splits` equal runs, or stay in one if there are no more than
// `whole_pages`. That depends on its own position alone. A prompt has no splits.
struct AttendArguments {
  Divisor head_teams;  // decode workgroups for one key head and split
  Divisor kv_heads;
  Divisor slots;
  int32_t sharing;  // query heads for each key head
  Attention attention;
  Turning turning;
  Divisor value_size;
  Divisor splits;
  int32_t whole_pages;
  int32_t team_heads;     // query heads of one decode workgroup, up to `group_heads`
  int32_t group_slots;    // of one prompt workgroup: `prompt_tile` or half of it
  int32_t merges;         // zero: no slot is split, and no launch follows to merge them
  float* partial_values;  // [slot][head][split][padded_size]
  float* partial_scores;  // [slot][head][split][highest score, total weight]
  float* output;
  Staged next;
};

struct CopyArguments {
  const char* from;
  char* to;
  int32_t bytes;  // a multiple of `copied_bytes`
};
constexpr int copied_bytes = 4;  // by one thread

// ---- Sampling

struct SampleArguments {
  float* logits;  // [slot][vocabulary]; adjustments are applied in place
  const Choice* choices;
  const Adjustment* adjustments;
  const uint32_t* masks;  // [slot][vocabulary / 32, rounded up]
  Token* candidates;      // [slot][vocabulary]
  Token* tokens;
  int32_t vocabulary;
};

}  // namespace ochre::gpu
