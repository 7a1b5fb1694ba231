#include "plan/backend.h"

#include <cmath>

#include "base/error.h"

namespace ochre {
namespace {

void require_finite(const Row& row, std::span<const float> values) {
  int faults = 0;
  for (const float value : values) faults += !std::isfinite(value);
  if (faults > 0) refuse_logits(row);
}

}  // namespace

void Output::clear() {
  logits.clear();
  tokens.clear();
  embeddings.clear();
  hidden.clear();
}

void refuse_logits(const Row& row) {
  throw Error(
      "the logits at position {} are not finite; the model's weights may be damaged, so check the file with "
      "--device reference",
      row.position);
}

void cap_logits(float cap, std::span<float> logits) {
  if (cap == 0) return;
  for (float& logit : logits) logit = std::isinf(logit) ? logit : cap * std::tanh(logit / cap);
}

void deliver(const Row& row, std::span<const float> logits, Output& output) {
  require_finite(row, logits);
  if (row.want == Want::logits) output.logits.append(logits);
  if (row.want == Want::token) output.tokens.push_back(sample(logits, *row.sampling, row.position));
}

void deliver_embedding(const Row& row, const Score& score, std::span<const float> hidden, Output& output) {
  require_finite(row, hidden);
  output.embeddings.insert(output.embeddings.end(), hidden.begin(), hidden.end());
  score.norm.apply(std::span(output.embeddings).last(hidden.size()));
}

}  // namespace ochre
