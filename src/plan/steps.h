#pragma once

// The vocabulary of a plan. `reference.cpp` is the definition of each step.
#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "gguf/tensor.h"
#include "plan/cache_type.h"
#include "plan/gating.h"
#include "plan/rotation.h"
#include "plan/routing.h"

namespace ochre {

// A matrix [columns, rows] still in its file. Two steps that hold the same pointer share one resident copy.
// A stack is several matrices of one shape, end to end, each with a multiple of `stacked_rows` rows.
using Matrix = std::shared_ptr<const gguf::Tensor>;
constexpr int stacked_rows = 32;

// An index into `Plan::widths`. A buffer holds one fp32 vector for each row of the batch.
using BufferId = int;
constexpr BufferId hidden_buffer = 0;
constexpr BufferId no_buffer = -1;

// Runs within a buffer: run i starts at first + i * stride.
struct Slice {
  BufferId buffer;
  int first = 0;
  int stride = 0;
};

// x <- weights * x / sqrt(mean(x * x) + epsilon). With no weights, x is left alone.
struct Norm {
  std::vector<float> weights;
  float epsilon = 0;

  explicit operator bool() const { return !weights.empty(); }
  bool operator==(const Norm&) const = default;
  void apply(std::span<float> x) const;
};

// output <- scale * the token's row of `table`.
struct Embed {
  Matrix table;
  float scale = 1;
  BufferId output = hidden_buffer;
};

enum class Combine : uint8_t {
  join,      // output <- the parts, end to end, from `first_output` on
  gate,      // output <- gating(part 0, part 1), or gating(the only part, output)
  residual,  // output <- output + the only part
};

// Each part is matrix * norm(input) + bias. Parts may differ in format. The output is never the input.
struct Project {
  struct Part {
    Matrix matrix;
    std::vector<float> bias;  // may be empty
  };

  BufferId input;
  Norm norm;
  std::vector<Part> parts;
  Combine combine;
  BufferId output;
  Gating gating;
  int first_output = 0;
};

// Run i of `to` <- matrix i of the stack * run i of `from`.
struct ProjectHeads {
  Slice from;
  Matrix stack;
  int heads;
  Slice to;
};

// For each run: to <- scale * (norm(from) + to), or without `adds`, scale * norm(from). The buffers differ.
struct Blend {
  Slice from;
  Slice to;
  int length;
  Norm norm;
  bool adds = false;
  float scale = 1;
  int runs = 1;
};

// output <- T(signs * norm(input)), or if it `undoes` that, signs * T(input). T multiplies each run of `block` values
// by the matrix (-1)^popcount(i & j) / sqrt(block). The output is never the input.
struct Hadamard {
  static constexpr int largest_block = 1024;

  BufferId input;
  Norm norm;
  std::vector<float> signs;  // as many as the buffers are wide, which is a multiple of `block`
  int block;                 // a power of two
  BufferId output;
  bool undoes = false;
  // The input is first cut into `turns` rounds of heads, and read by head: every round's first, then every second.
  int turns = 1;
  int head_size = 1;

  int width() const { return static_cast<int>(signs.size()); }
  int source_of(int column) const {
    const int head = column / head_size;
    return head % turns * (width() / turns) + head / turns * head_size + column % head_size;
  }
};

// The input is every head's gate if there are gates, then every query head, every key head and every value head. Each
// gets its norm, and queries and keys are rotated. Keys and values enter this step's cache, clamped to the range of a
// half. Each query head then attends to its sequence up to and including its own position. The input is used up.
struct Attend {
  BufferId input;
  int heads;
  int kv_heads;   // divides `heads`; query head i reads head i / (heads / kv_heads)
  int head_size;  // even, at most `largest_head`
  Norm query_norm;
  Norm key_norm;
  std::shared_ptr<const Rotation> rotation;
  BufferId output;
  float scale = 1 / std::sqrt(static_cast<float>(head_size));  // of the scores
  // At position p, scores are also multiplied by 1 + sharpening * ln(1 + floor(p / sharpening_period)).
  float sharpening = 0;
  int sharpening_period = 1;
  Norm value_norm;
  bool gated = false;        // the result is multiplied by the sigmoid of the gate
  int window = 0;            // if not zero, only this many positions are seen, the query's own included
  std::vector<float> sinks;  // for each query head, a further score, whose value is zero; may be empty
  // If not zero, there are no value heads. The last `latent` elements of a key are its value, and only they have the
  // key norm. Both that count and the rest are multiples of 8.
  int latent = 0;
  // If not zero, there are only queries. They read the cache of the Attend step that stands this many before.
  int borrows = 0;
  CacheType key_type = CacheType::f16;  // the quantised types need a head of whole groups
  CacheType value_type = CacheType::f16;

  int value_size() const { return latent > 0 ? latent : head_size; }
  int first_query() const { return gated ? heads * head_size : 0; }
  int input_width() const;
  // Zero if it borrows.
  int bytes_per_position() const;
  float scale_at(int position) const;
  int first_seen(int position) const { return window > 0 && position >= window ? position - window + 1 : 0; }
};
constexpr int largest_head = 576;
constexpr int largest_value = 512;

// The gated delta net. The input is every query head, key head, value head and gate head, then each value head's
// strength of writing, and then each one's decay. The first three are the channels of a causal convolution. A sequence
// keeps the last inputs of that, and one matrix for each value head.
struct DeltaNet {
  static constexpr int tap_count = 4;
  static constexpr int largest_size = 128;
  static constexpr int largest_head_state = largest_size * (largest_size + 3 * (tap_count - 1));
  static constexpr float length_epsilon = 1e-6F;  // under the root, as queries and keys are scaled to unit length

  BufferId input;
  int key_heads;
  int value_heads;                 // a multiple of `key_heads`
  int size;                        // of every head: a multiple of 32, up to `largest_size`
  bool tiled;                      // whether value heads take the key heads in turn, and not in runs
  std::vector<float> taps;         // [channel][tap]; the last meets the current token
  std::vector<float> decay_rates;  // negative; the matrix is multiplied by exp(rate * softplus(decay + bias))
  std::vector<float> decay_biases;
  Norm norm;  // of each head's result, which SiLU of its gate then multiplies
  BufferId output;

  int key_head(int value_head) const { return tiled ? value_head % key_heads : value_head / (value_heads / key_heads); }
  float fade(int value_head, float decay) const;
  int channels() const { return (2 * key_heads + value_heads) * size; }
  int first_strength() const { return channels() + value_heads * size; }
  int input_width() const { return first_strength() + 2 * value_heads; }
  // Each value head keeps its own copy of the last inputs of its query, key and value, so that heads share nothing.
  int head_state_floats() const { return size * (size + 3 * (tap_count - 1)); }
};

// A mixture of feed-forward networks. For each expert that `routing` picks from the `scores`, the output gains
// weight * down(gating(gate(x), up(x))), where x is norm(input). The three parts are stacks.
struct Experts {
  BufferId input;
  Norm norm;
  BufferId scores;
  Routing routing;
  Project::Part gate;
  Project::Part up;
  Project::Part down;
  BufferId output;
  bool adds = true;  // otherwise the output starts at zero
  Gating gating;
  // The output also gains this buffer, times the sigmoid of the score after the experts' own.
  BufferId shared = no_buffer;
  bool on_host = false;  // a GPU leaves these three matrices to `HostExperts`
  // Applied in place to each expert's input of `down`. It has no buffers, no norm and no head permutation.
  std::optional<Hadamard> down_hadamard;

  int inner_width() const { return static_cast<int>(down.matrix->columns()); }
};

// logits <- matrix * norm(hidden) + bias, for the rows that want logits or a token.
// A cap makes them cap * tanh(logit / cap).
struct Score {
  Norm norm;
  Matrix matrix;
  float cap = 0;
  // Any other buffer stands in for norm(hidden), and the norm then serves only embeddings.
  BufferId input = hidden_buffer;
  std::vector<float> bias;  // may be empty

  const Norm& input_norm() const;
};

using Step = std::variant<Embed, Project, ProjectHeads, Blend, Hadamard, Attend, DeltaNet, Experts, Score>;

// What a step touches.
struct Uses {
  std::vector<BufferId> inputs;  // the output too, if the step needs or leaves some of its old content
  BufferId output = no_buffer;
  std::vector<Matrix> matrices;
  std::vector<const std::vector<float>*> vectors;  // some may be empty
};
Uses uses_of(const Step& step);

// Lets `std::visit` take one lambda for each kind of step.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

}  // namespace ochre
