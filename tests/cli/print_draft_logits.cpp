// print_draft_logits MODEL DEVICE PROMPT_LENGTH GUESSES TOKEN...
// Reads the prompt, then decodes the other tokens, asking the MTP layer before some of them. For each time it prints a
// line: the position, then the logits of every guess.
#include <cstdio>

#include "engine/engine.h"

int main(int count, char** words) try {
  using namespace ochre;
  Engine engine(gguf::read(words[1]), {.device = words[2],
                                       .context = 256,
                                       .batch_rows = 24,
                                       .threads = 1,
                                       .guesses = 1,
                                       .overrides = {.loads_draft = true}});
  const int prompt = std::stoi(words[3]);
  std::vector<Token> tokens;
  for (int i = 5; i < count; ++i) tokens.push_back(std::stoi(words[i]));
  engine.append(0, std::span(tokens).first(prompt), Phase::prompt, Want::nothing);
  // The gaps grow, so that the head catches up over none, a few and many rows.
  for (int position = prompt, next = prompt, gap = 1; position < std::ssize(tokens); ++position) {
    if (position == next) {
      std::vector<float> logits;
      engine.guess(0, tokens[position], std::stoi(words[4]), {{.temperature = 0}}, &logits);
      std::printf("%d", position);
      for (const float logit : logits) std::printf(" %.7g", logit);
      std::puts("");
      next += gap;
      gap *= 3;
    }
    // With a wrong guess, which is taken back.
    engine.append(0, std::vector{tokens[position], 7}, Phase::decode, Want::nothing);
    engine.truncate(0, position + 1);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
