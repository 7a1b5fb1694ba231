#pragma once

#include <span>
#include <vector>

#include "engine/cache.h"
#include "engine/placement.h"

namespace ochre {

// Runs a model's own multi-token prediction head. At each position the head reads the token and the model's normed
// hidden row of the position before, and it keeps its own keys and values in the sequence's pages. Decoded rows wait
// here until a guess is wanted, so a head that is not asked costs almost nothing.
class DraftHead {
 public:
  DraftHead(const Stage& stage, Cache& cache, int batch_rows);

  // Takes the hidden rows of a batch that the model has just run.
  void follow(std::span<const Row> rows, std::span<const float> hidden);
  // If the hidden row before `length` is no longer here, zeros stand in for it, which only makes guesses worse.
  void truncate(int sequence, int length);
  // The sequence now holds this much of another's text.
  void restart(int sequence, int length) { backlogs_[sequence] = {length, std::vector<float>(width_)}; }
  // Writes the layer's keys and values for every position that `sequence` has computed.
  void catch_up(int sequence);
  // `token` is the sequence's next, which the model has not run yet. `logits`, if given, receives those of each guess.
  std::vector<Token> guess(int sequence, Token token, int most, const Sampling& sampling, std::vector<float>* logits);

 private:
  // The head's inputs from position `first` on, up to and including the sequence's next.
  struct Backlog {
    int first = 0;
    std::vector<float> hidden;
  };

  int waiting(int sequence) const { return static_cast<int>(backlogs_[sequence].hidden.size() / width_); }
  // Runs the first `count` waiting positions. With a `sampling`, it scores the last.
  void run(int sequence, int count, Phase phase, const Sampling* sampling = nullptr, Want want = Want::nothing);

  Backend& backend_;
  const Plan& plan_;
  Cache& cache_;
  int batch_rows_;
  size_t width_;
  std::vector<Backlog> backlogs_;
  Output output_;
};

}  // namespace ochre
