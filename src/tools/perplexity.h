#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/engine.h"
#include "tools/logits_file.h"
#include "tools/statistics.h"

namespace ochre {

struct Estimate {
  double value = 0;
  double error = 0;
};

struct Perplexity {
  Moments loss;  // -ln p of the true token

  Estimate estimate() const;
};

// A model against the logits of a base model.
struct Divergence {
  Perplexity model;
  Perplexity base;
  Moments loss_difference;
  Moments kl;
  Moments probability_change;  // of the true token
  Moments squared_probability_change;
  Moments same_top;  // 1 where both rank the same token first
  // Every position's value, in ascending order once the run is complete.
  std::vector<double> kl_values;
  std::vector<double> probability_changes;

  double loss_correlation() const;
  Estimate perplexity_ratio() const;
  Estimate perplexity_difference() const;
  Estimate rms_probability_change() const;
};

struct EvaluationOptions {
  Phase phase = Phase::prompt;
  std::optional<Token> bos;            // replaces the first token of each chunk
  std::function<void()> poll = [] {};  // called before each batch; may throw to abandon the run
};

// Called after each chunk, counted from 1, with the result so far.
template <class Result>
using ChunkReport = std::function<void(int chunk, const Result&)>;

// Both follow llama-perplexity's method, on sequence 0. `record`, if not null, receives every scored distribution.
Perplexity measure_perplexity(Engine& engine, const Corpus& corpus, const EvaluationOptions& options,
                              LogitsWriter* record, const ChunkReport<Perplexity>& report);
// `corpus` is the base's own, or its first chunks.
Divergence measure_divergence(Engine& engine, const Corpus& corpus, const EvaluationOptions& options,
                              const LogitsReader& base, const ChunkReport<Divergence>& report);

}  // namespace ochre
