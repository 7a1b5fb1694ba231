#pragma once

#include <array>

namespace ochre {

// With the token that they follow, they fill one decode pass of a GPU.
constexpr int most_guesses = 15;

// Decides how many tokens to guess, from what earlier rounds cost and yielded.
//
// It keeps a balance in seconds: a round earns the plain steps that it saved, less its own time, and a plain step earns
// `allowance` of its time. Nothing is guessed in debt, nor before the balance covers a drafter's reading of the text
// that it missed, so guessing loses at most that allowance and one round. The first round of each size is left out,
// since a GPU records its launches then.
class DraftBudget {
 public:
  static constexpr double allowance = 0.01;

  // From 0 to `most`.
  int guesses(int most) const;
  // Records a step, which is a plain one if nothing was guessed.
  void record(int guessed, int accepted, double seconds);
  // The drafters have just read the whole text.
  void start_text() { skipped_ = 0; }
  // Resets all that depends on which draft tokens were accepted, and keeps the measured costs.
  void reset_acceptance_history();
  // Zero until it has been measured.
  double plain_seconds() const { return seconds_[0]; }

 private:
  std::array<double, most_guesses + 1> seconds_{};  // of a round, by its guesses; zero if unknown
  std::array<bool, most_guesses + 1> warm_{};
  double balance_ = 0;
  int skipped_ = 0;         // plain steps since the last round
  double catching_up_ = 0;  // seconds that each of those adds to the next round
  // Fading counts of right guesses, and of guesses that followed only right ones.
  double right_ = 1;
  double tried_ = 2;
};

}  // namespace ochre
