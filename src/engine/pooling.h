#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "gguf/metadata.h"

namespace ochre {

// How the hidden states of a prompt become an embedding. The values are those of GGUF's `pooling_type`.
enum class Pooling : uint8_t {
  none,  // one vector for each token
  mean,
  cls,  // the first token's
  last,
  rank,  // a reranker's scores, which are not implemented
};

// The file's `pooling_type`, or `last` if it is unspecified. An unknown value is an Error.
Pooling read_pooling_type(const gguf::Metadata& metadata);

// Accumulates one prompt's embedding. Hidden states are added once each, in order of position, so the result does not
// depend on batch boundaries or on preemption.
class EmbeddingPooler {
 public:
  EmbeddingPooler(Pooling pooling, int token_count);

  bool needs_position(int position) const { return position >= next_position_ && position < end_position_; }
  // The longest prefix that may come from the KV cache, which stores no hidden states.
  int get_max_cached_length() const;
  // Ignores a `position` other than the next one needed.
  void add_hidden_state(int position, std::span<const float> hidden_state);
  // Empty until every needed position has been added.
  std::vector<float> take_embedding();

 private:
  Pooling pooling_;
  int next_position_;
  int end_position_;
  std::vector<double> sums_;  // for `mean`
  std::vector<float> embedding_;
};

}  // namespace ochre
