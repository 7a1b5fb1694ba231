#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/draft_budget.h"
#include "engine/drafters.h"
#include "engine/generation_options.h"

namespace ochre {

class Answer;

// The one loop of guessing, verifying and rolling back. It learns what pays, so keep it from one answer to the next.
struct Speculation {
  std::vector<std::unique_ptr<Drafter>> drafters;  // the first that has a guess is used
  int guesses = 3;                                 // in one round, up to `most_guesses`
  bool backs_off = true;                           // guesses fewer, or none, when that is faster
  DraftBudget budget;
  std::string cache_namespace;  // of the requests that `drafters` and `budget` have seen

  // Runs one batch for an answer alone: up to `most_rows` of its unread text, or its last token and guesses at what
  // follows. The tokens are just those that drawing them one by one gives.
  void advance(Engine& engine, Answer& answer, int most_rows);
  // Shows the drafters the text that such a batch is about to read.
  void read(const Answer& answer, int most_rows);
  // Discards all that `drafters` and `budget` have kept from earlier requests.
  void clear_caches();

 private:
  void select_namespace(const std::string& request_namespace);
};

}  // namespace ochre
