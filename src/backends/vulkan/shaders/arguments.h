// Each shader's push constants. This file is both C++ and GLSL, which lay these records out alike as long as none has
// padding. An address that "may be null" is zero when absent.
#ifndef OCHRE_SHADER_ARGUMENTS_H
#define OCHRE_SHADER_ARGUMENTS_H

#ifdef __cplusplus
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"
namespace ochre::vulkan {
using Address = const void*;
#else
#define Address uint64_t
#endif

const int argument_bytes = 248;  // the first workgroup of the dispatch follows them
const int column_threads = 64;   // in the shaders that give each thread four columns
const int prompt_rows = 128;     // of a matrix, in one workgroup
const int tile_subgroups = 4;    // in a workgroup of attend_tiles
const int tile_values = 128;     // the most dimensions of a value that one such workgroup covers
const int fetched_columns = 256;

// Where vectors lie when each slot has `fan` of them, numbered slot * fan + run.
struct Runs {
  int slot_stride;
  int fan;
  int run_stride;
};

struct NormWeights {
  Address weights;  // may be null
  float epsilon;
  int width;
};

// As `gpu::Staged`.
struct StagedRows {
  Address blocks;  // may be null
  Address values;
  Address squares;
  NormWeights norm;
};

struct StageArguments {
  Address from;
  Address sources;  // the slot of `from` for each staged one; may be null
  StagedRows staged;
  Runs runs;
  int unused;
};

// Halves lie in the order 0, 2, 1, 3 within each four, which is the order in which masks take codes out of a word.
struct NarrowArguments {
  Address from;
  Address halves;
  Address scales;
  NormWeights norm;
  Runs runs;
  int unused;
};

struct BlendArguments {
  Address from;
  Address to;
  NormWeights norm;
  StagedRows next;
  Runs from_runs;
  Runs to_runs;
  int adds;
  float scale;
};

struct HadamardArguments {
  Address from;
  Address to;
  Address signs;
  NormWeights norm;
  StagedRows next;
  int block;
  int undoes;
  int turns;
  int head_size;
};

// ---- Products

struct Part {
  Address bands;    // or, for a shader with `has_pieces`, a list of the allocations that hold them
  Address bias;     // may be null
  int rows;         // of one matrix of a stack; zero: no such part
  int piece_bands;  // in each of those allocations
};

const int finish_store = 0;
const int finish_add = 1;
const int finish_gate_pair = 2;    // gating(part 0, part 1)
const int finish_gate_stored = 3;  // gating(the product, the output)

// With a stack, each slot has `fan` vectors.
const int no_stack = 0;
const int stack_by_run = 1;    // vector i meets matrix i % fan
const int stack_by_pick = 2;   // a slot's input meets the matrix of each of its picks
const int stack_of_picks = 3;  // each vector meets the matrix of its pick; decoding adds up a slot's products

// Up to three matrices of one layout and width, whose outputs lie end to end.
struct Product {
  Part parts[3];
  Address to;
  Address picks;
  Address points;  // the codes of every lattice's points
  Runs to_runs;
  int blocks;
  int slots;
  int finish;
  int stacking;
  int fan;
  float gate_slope;
  float gate_cubic;
  float gate_limit;
  float gate_lift;
};

struct DecodeArguments {
  Product product;
  StagedRows from;
  StagedRows next;
  int slice_blocks;
  int matrix_slices;
  float cap;  // of logits; zero: none
  int unused;
};

struct PromptArguments {
  Product product;
  Address halves;
  Address scales;
  Address members;  // with picks: [matrix][up to `slots`], the vectors that meet it
  Address counts;
};

struct EmbedArguments {
  Part table;
  Address points;
  Address slots;
  Address to;
  int width;
  float scale;
};

// ---- Experts

struct RouteArguments {
  Address scores;
  Address biases;  // may be null
  Address scales;
  Address picks;
  int score_width;
  int experts;
  int used;
  int groups;
  int used_groups;
  int is_sigmoid;
  int normalises;
  int unused;
};

struct MemberArguments {
  Address picks;
  Address members;
  Address counts;
  int slots;
  int used;
};

// The first four may be null.
struct MixArguments {
  Address sums;     // [slot][width], from the host
  Address results;  // [slot][pick][width]
  Address biases;   // [expert][width]
  Address shared_result;
  Address shared_scores;
  Address picks;
  Address to;
  int score_width;
  int used;
  int width;
  int adds;
};

struct FetchArguments {
  Address tiles;
  Address bands;
  int columns;
  int tile_rows;
};

// ---- Attention and the delta net

struct Attention {
  Address slots;
  Address page_table;
  Address cache;
  Address heads_in;  // a slot's query, key and value heads, after any gates; `rotate` finishes the queries in place
  Address sinks;     // may be null
  Address halves;    // if not null, the queries go here instead: [key head][slot][head][padded size]
  int head_queries;  // from one key head to the next, there
  int unused;
  int input_width;
  int slot_count;
  int heads;
  int kv_heads;
  int head_size;
  int value_size;
  int window;  // zero: none
  int is_latent;
  int is_gated;
  int page_bytes;  // of one head
};

struct RotateArguments {
  Attention attention;
  Address factors;       // [position][pair][cos, sin]
  NormWeights norms[3];  // of queries, keys and values
  int pairs;
  int is_adjacent;
  float scale;
  float sharpening;
  int sharpening_period;
  int unused;
};

struct AttendArguments {
  Attention attention;
  Address partial_values;  // [slot][head][split][value_size]
  Address partial_scores;  // [slot][head][split][highest score, total weight]
  Address to;
  StagedRows next;
  int splits;  // the most into which a decode slot's pages are dealt; zero in a prompt
  int unused;
};

struct DeltaArguments {
  Address slots;
  Address from;
  Address taps;
  Address decay_rates;
  Address decay_biases;
  Address states;  // [place][value head]
  Address to;
  NormWeights norm;
  StagedRows next;
  int input_width;
  int key_heads;
  int value_heads;
  int is_tiled;
  float length_epsilon;
  int unused;
};

// ---- Sampling, and the measurement of memory

struct DeliverArguments {
  Address from;
  Address to;
  Address faults;
  int vocabulary;
  int unused;
};

struct SampleArguments {
  Address logits;  // [slot][vocabulary]; adjustments are applied in place
  Address choices;
  Address adjustments;
  Address masks;
  Address candidates;
  Address tokens;
  int vocabulary;
  int unused;
};

const int summed_bytes = 65536;  // by one workgroup

struct SumArguments {
  Address words;
  Address sums;
};

#ifdef __cplusplus
}  // namespace ochre::vulkan
#pragma GCC diagnostic pop
#endif

#endif
