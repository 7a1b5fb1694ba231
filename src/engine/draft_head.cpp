#include "engine/draft_head.h"

#include <algorithm>

namespace ochre {
namespace {

void append_normed(std::span<const float> row, const std::vector<Step>& steps, std::vector<float>& to) {
  to.insert(to.end(), row.begin(), row.end());
  std::get<Score>(steps.back()).norm.apply(std::span(to).last(row.size()));
}

}  // namespace

DraftHead::DraftHead(const Stage& stage, Cache& cache, int batch_rows)
    : backend_(*stage.backend),
      plan_(*stage.plan),
      cache_(cache),
      batch_rows_(batch_rows),
      width_(plan_.hidden_width()),
      backlogs_(cache.sequences(), {0, std::vector<float>(width_)}) {}

void DraftHead::follow(std::span<const Row> rows, std::span<const float> hidden) {
  // Before this batch's rows join, since some of them may yet be taken back.
  for (const Row& row : rows) {
    if (waiting(row.sequence) > batch_rows_) catch_up(row.sequence);
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    append_normed(hidden.subspan(i * width_, width_), plan_.steps, backlogs_[rows[i].sequence].hidden);
  }
  for (const Row& row : rows) {
    if (row.phase == Phase::prompt) catch_up(row.sequence);
  }
}

void DraftHead::truncate(int sequence, int length) {
  Backlog& backlog = backlogs_[sequence];
  if (length < backlog.first) backlog = {length};
  backlog.hidden.resize((length + 1 - backlog.first) * width_);
}

std::vector<Token> DraftHead::guess(int sequence, Token token, int most, const Sampling& sampling,
                                    std::vector<float>* logits) {
  const int length = cache_.length(sequence);
  most = std::min(most, cache_.free_positions());
  if (most < 1 || waiting(sequence) == 0) return {};
  if (waiting(sequence) > std::min(most_decode_rows, batch_rows_)) catch_up(sequence);
  Backlog& backlog = backlogs_[sequence];
  std::vector<Token> guesses;
  const auto take_back = [&] {
    cache_.truncate(sequence, length);
    backlog = {length + 1};
  };
  try {
    while (std::ssize(guesses) < most) {
      cache_.push(sequence, guesses.empty() ? token : guesses.back());
      run(sequence, waiting(sequence), Phase::decode, &sampling, logits != nullptr ? Want::logits : Want::token);
      if (logits != nullptr) logits->insert(logits->end(), output_.logits.begin(), output_.logits.end());
      guesses.push_back(logits != nullptr ? sample(output_.logits, sampling, backlog.first - 1) : output_.tokens[0]);
      append_normed(std::span(output_.hidden).last(width_), plan_.draft_steps, backlog.hidden);
    }
  } catch (const Error&) {
    take_back();
    throw;
  }
  take_back();
  return guesses;
}

void DraftHead::run(int sequence, int count, Phase phase, const Sampling* sampling, Want want) {
  Backlog& backlog = backlogs_[sequence];
  std::vector<Row> rows(count);
  for (int position = backlog.first; Row& row : rows) {
    row = {sequence, position, cache_.tokens(sequence)[position], phase, Want::nothing, sampling};
    ++position;
  }
  rows.back().want = want;
  backend_.run({rows, cache_.pages(), std::span(backlog.hidden).first(count * width_), cache_.window_pages(), true},
               output_);
  backlog.hidden.erase(backlog.hidden.begin(), backlog.hidden.begin() + count * width_);
  backlog.first += count;
}

void DraftHead::catch_up(int sequence) {
  while (waiting(sequence) > 1) run(sequence, std::min(waiting(sequence) - 1, batch_rows_), Phase::prompt);
}

}  // namespace ochre
