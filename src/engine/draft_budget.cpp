#include "engine/draft_budget.h"

#include <algorithm>
#include <utility>

namespace ochre {
namespace {

constexpr double fading = 0.95;
constexpr int least_telling_gap = 16;
constexpr double most_saved_steps = 8;  // so that past gains do not pay for a long run of bad guesses

}  // namespace

int DraftBudget::guesses(int most) const {
  if (most == 0 || plain_seconds() == 0 || balance_ < catching_up_ * skipped_) return 0;
  const double chance = right_ / tried_;
  int best = 1;  // if no size pays, the trial is the cheapest
  double best_speed = 1 / plain_seconds();
  double tokens = 1;
  double all_right = 1;
  for (int count = 1; count <= most; ++count) {
    all_right *= chance;
    tokens += all_right;
    // A size that has not been timed is taken to cost no more than the last, which gets it a trial.
    const bool timed = seconds_[count] > 0;
    if (const double speed = tokens / seconds_[timed ? count : count - 1]; speed > best_speed) {
      best = count;
      best_speed = speed;
    }
    if (!timed) break;
  }
  return best;
}

void DraftBudget::record(int guessed, int accepted, double seconds) {
  if (guessed > 0) {
    right_ = right_ * fading + accepted;
    tried_ = tried_ * fading + std::min(guessed, accepted + 1);
  }
  const int skipped = std::exchange(skipped_, guessed == 0 ? skipped_ + 1 : 0);
  if (!std::exchange(warm_.at(guessed), true)) return;
  balance_ += guessed == 0 ? allowance * seconds : (accepted + 1) * plain_seconds() - seconds;
  // Disturbances only ever add time, so a cost falls at once and rises slowly.
  double& cost = seconds_[guessed];
  if (guessed > 0 && cost > 0 && skipped >= least_telling_gap) catching_up_ = std::max(0.0, seconds - cost) / skipped;
  cost = cost == 0 || seconds < cost ? seconds : cost + (seconds - cost) / 8;
  balance_ = std::min(balance_, most_saved_steps * plain_seconds() + catching_up_ * skipped_);
}

void DraftBudget::reset_acceptance_history() {
  const DraftBudget initial;
  balance_ = initial.balance_;
  right_ = initial.right_;
  tried_ = initial.tried_;
}

}  // namespace ochre
