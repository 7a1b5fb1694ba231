#include "tools/perplexity.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/thread_pool.h"

namespace ochre {
namespace {

// Bounds the logits held at once: 39 MB for a vocabulary of 150,000, whatever the context.
constexpr int scored_rows = 64;

// Consecutive scored positions.
struct Predictions {
  std::span<const float> all_logits;
  std::span<const Token> truths;

  int size() const { return static_cast<int>(truths.size()); }
  std::span<const float> logits(int row) const {
    const size_t vocabulary = all_logits.size() / truths.size();
    return all_logits.subspan(row * vocabulary, vocabulary);
  }
};

void evaluate(Engine& engine, const Corpus& corpus, int chunk, const EvaluationOptions& options,
              const std::function<void(const Predictions&)>& score) {
  const std::span<const Token> tokens = corpus.chunk(chunk);
  engine.truncate(0, 0);
  std::vector<Row> rows;
  for (int start = 0, end = 0; start < corpus.chunk_length - 1; start = end) {
    options.poll();
    const bool scored = start >= corpus.first_scored();
    end = scored ? std::min(start + scored_rows, corpus.chunk_length - 1)
                 : std::min(start + engine.placement().cache.batch_rows, corpus.first_scored());
    rows.clear();
    for (int position = start; position < end; ++position) {
      const Token token = position == 0 ? options.bos.value_or(tokens[0]) : tokens[position];
      rows.push_back({0, position, token, options.phase, scored ? Want::logits : Want::nothing});
    }
    const Output& output = engine.run(rows);
    if (scored) score({output.logits, tokens.subspan(start + 1, end - start)});
  }
}

double log_sum_exp(std::span<const float> logits) {
  const float most = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - most);
  return most + std::log(total);
}

struct PositionScore {
  double loss;
  double base_loss;
  double kl;
  bool same_top;
};

PositionScore compare(std::span<const float> logits, const Record& base, Token truth) {
  const double log_total = log_sum_exp(logits);
  double kl = 0;
  Token base_top = 0;
  for (Token token = 0; token < std::ssize(logits); ++token) {
    const float log_base = base.log_probability(token);
    if (log_base > base.log_probability(base_top)) base_top = token;
    if (log_base > -coded_nats) kl += std::exp(log_base) * (log_base - (logits[token] - log_total));
  }
  const bool same_top = std::ranges::max_element(logits) - logits.begin() == base_top;
  return {log_total - logits[truth], -base.log_probability(truth), kl, same_top};
}

void add(const PositionScore& position, Divergence& total) {
  const double change = std::exp(-position.loss) - std::exp(-position.base_loss);
  total.model.loss.add(position.loss);
  total.base.loss.add(position.base_loss);
  total.loss_difference.add(position.loss - position.base_loss);
  total.kl.add(position.kl);
  total.probability_change.add(change);
  total.squared_probability_change.add(change * change);
  total.same_top.add(position.same_top ? 1 : 0);
  total.kl_values.push_back(position.kl);
  total.probability_changes.push_back(change);
}

Estimate exponential(const Moments& logarithm) {
  const double value = std::exp(logarithm.mean());
  return {value, value * logarithm.error_of_mean()};
}

}  // namespace

Estimate Perplexity::estimate() const {
  return exponential(loss);
}

double Divergence::loss_correlation() const {
  const double covariance = (model.loss.variance() + base.loss.variance() - loss_difference.variance()) / 2;
  const double spread = model.loss.deviation() * base.loss.deviation();
  return spread > 0 ? covariance / spread : 0;
}

Estimate Divergence::perplexity_ratio() const {
  return exponential(loss_difference);
}

Estimate Divergence::perplexity_difference() const {
  const Estimate ours = model.estimate();
  const Estimate theirs = base.estimate();
  const double variance =
      ours.error * ours.error + theirs.error * theirs.error - 2 * loss_correlation() * ours.error * theirs.error;
  return {ours.value - theirs.value, std::sqrt(std::max(variance, 0.0))};
}

Estimate Divergence::rms_probability_change() const {
  const double value = std::sqrt(squared_probability_change.mean());
  return {value, value > 0 ? squared_probability_change.error_of_mean() / (2 * value) : 0};
}

Perplexity measure_perplexity(Engine& engine, const Corpus& corpus, const EvaluationOptions& options,
                              LogitsWriter* record, const ChunkReport<Perplexity>& report) {
  ThreadPool pool(engine.threads());
  const size_t words = record != nullptr ? record_words(engine.model().vocabulary) : 0;
  std::vector<uint16_t> records;
  Perplexity result;
  for (int chunk = 0; chunk < corpus.chunks(); ++chunk) {
    evaluate(engine, corpus, chunk, options, [&](const Predictions& rows) {
      std::vector<double> losses(rows.size());
      records.resize(rows.size() * words);
      pool.for_each(rows.size(), [&](int row, int) {
        const std::span<const float> logits = rows.logits(row);
        const double log_total = log_sum_exp(logits);
        losses[row] = log_total - logits[rows.truths[row]];
        if (record != nullptr) encode_record(logits, log_total, std::span(records).subspan(row * words, words));
      });
      for (const double loss : losses) result.loss.add(loss);
      if (record != nullptr) record->append(records);
    });
    report(chunk + 1, result);
  }
  return result;
}

Divergence measure_divergence(Engine& engine, const Corpus& corpus, const EvaluationOptions& options,
                              const LogitsReader& base, const ChunkReport<Divergence>& report) {
  ThreadPool pool(engine.threads());
  const size_t words = record_words(engine.model().vocabulary);
  std::vector<uint16_t> records;
  Divergence result;
  for (int chunk = 0; chunk < corpus.chunks(); ++chunk) {
    evaluate(engine, corpus, chunk, options, [&](const Predictions& rows) {
      std::vector<PositionScore> positions(rows.size());
      records.resize(rows.size() * words);
      base.read(result.kl_values.size(), records);
      pool.for_each(rows.size(), [&](int row, int) {
        const Record record{std::span(records).subspan(row * words, words)};
        positions[row] = compare(rows.logits(row), record, rows.truths[row]);
      });
      for (const PositionScore& position : positions) add(position, result);
    });
    report(chunk + 1, result);
  }
  std::ranges::sort(result.kl_values);
  std::ranges::sort(result.probability_changes);
  return result;
}

}  // namespace ochre
