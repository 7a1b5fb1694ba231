#include "engine/speculation.h"

#include <algorithm>
#include <chrono>

#include "engine/answer.h"

namespace ochre {

static_assert(most_guesses == most_decode_rows - 1);

void Speculation::clear_caches() {
  for (const auto& drafter : drafters) drafter->clear_cache();
  budget.reset_acceptance_history();
}

// A draft model's prefill time and the number of draft tokens would both reveal something of earlier requests.
void Speculation::select_namespace(const std::string& request_namespace) {
  if (cache_namespace == request_namespace) return;
  clear_caches();
  cache_namespace = request_namespace;
}

void Speculation::read(const Answer& answer, int most_rows) {
  select_namespace(answer.options().cache_namespace);
  const int end = answer.end_after(most_rows);
  budget.start_text();
  for (const auto& drafter : drafters) drafter->read(answer.text().first(end), answer.is_checkpoint(end));
}

void Speculation::advance(Engine& engine, Answer& answer, int most_rows) {
  if (!answer.decodes()) {
    read(answer, most_rows);
    return Answer::advance({{{&answer, most_rows}}});
  }

  select_namespace(answer.options().cache_namespace);
  using Clock = std::chrono::steady_clock;
  const auto start = Clock::now();
  const int room = std::min({guesses, engine.revocable_rows(), answer.tokens_left() - 1});
  const int wanted = backs_off ? budget.guesses(room) : room;
  std::vector<Token> guessed;
  for (const std::unique_ptr<Drafter>& drafter : drafters) {
    if (wanted == 0 || !guessed.empty()) break;
    Sampling sampling = answer.next_sampling();
    sampling.allowed = nullptr;  // it holds for the first guess alone
    guessed = drafter->guess(answer.sequence(), answer.text(), wanted, sampling);
    const auto is_foreign = [&](Token token) { return token >= engine.model().vocabulary; };
    guessed.erase(std::ranges::find_if(guessed, is_foreign), guessed.end());
  }
  const size_t length = answer.text().size();
  Answer::advance({{{&answer, 1, guessed}}});

  const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
  const auto drawn = static_cast<int>(answer.text().size() - length);
  const auto accepted =
      static_cast<int>(std::ranges::mismatch(guessed, answer.text().subspan(length)).in1 - guessed.begin());
  // Nothing can be said of the guesses that follow the end.
  const int guess_count = answer.done() ? std::min<int>(guessed.size(), drawn) : static_cast<int>(guessed.size());
  if (!answer.done()) budget.record(guess_count, accepted, seconds);
  DraftCounts& counts = answer.progress().drafts;
  counts.rounds += guessed.empty() ? 0 : 1;
  counts.guessed += guess_count;
  counts.accepted += accepted;
  counts.plain_seconds += guessed.empty() ? seconds : drawn * budget.plain_seconds();
}

}  // namespace ochre
