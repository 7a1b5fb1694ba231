#include "engine/pooling.h"

#include <algorithm>
#include <climits>
#include <functional>
#include <string>
#include <utility>

#include "base/error.h"

namespace ochre {

Pooling read_pooling_type(const gguf::Metadata& metadata) {
  constexpr int64_t unspecified = -1;
  const std::string key = metadata.text("general.architecture") + ".pooling_type";
  const int64_t value = metadata.integer(key, unspecified);
  if (value == unspecified || value == UINT32_MAX) return Pooling::last;
  if (value < 0 || value > static_cast<int>(Pooling::rank)) {
    throw Error("{}: '{}' is {}; expected 0 (none), 1 (mean), 2 (cls), 3 (last) or 4 (rank)", metadata.origin, key,
                value);
  }
  return static_cast<Pooling>(value);
}

EmbeddingPooler::EmbeddingPooler(Pooling pooling, int token_count)
    : pooling_(pooling),
      next_position_(pooling == Pooling::last ? token_count - 1 : 0),
      end_position_(pooling == Pooling::cls ? 1 : token_count) {}

int EmbeddingPooler::get_max_cached_length() const {
  return next_position_ < end_position_ ? next_position_ : INT_MAX;
}

void EmbeddingPooler::add_hidden_state(int position, std::span<const float> hidden_state) {
  if (position != next_position_) return;
  if (pooling_ == Pooling::mean) {
    sums_.resize(hidden_state.size());
    std::ranges::transform(sums_, hidden_state, sums_.begin(), std::plus());
  } else {
    embedding_.insert(embedding_.end(), hidden_state.begin(), hidden_state.end());
  }
  if (++next_position_ < end_position_) return;
  for (const double sum : sums_) embedding_.push_back(static_cast<float>(sum / end_position_));
}

std::vector<float> EmbeddingPooler::take_embedding() {
  return next_position_ < end_position_ ? std::vector<float>() : std::exchange(embedding_, {});
}

}  // namespace ochre
