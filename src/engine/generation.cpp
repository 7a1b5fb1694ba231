#include "engine/generation.h"

#include "engine/answer.h"

namespace ochre {

Generation generate(Engine& engine, const Tokenizer& tokenizer, int sequence, std::span<const Token> prompt,
                    const GenerationOptions& options, const GenerationListener& listener, Speculation* speculation) {
  check_task(engine, prompt, options);
  if (options.max_tokens == 0) return {};
  Speculation no_guesses;
  Answer answer(engine, tokenizer, {prompt.begin(), prompt.end()}, options);
  engine.assign_namespace(sequence, options.cache_namespace);
  engine.keep_start_of(sequence, prompt);
  answer.move_to(sequence);
  std::string text;
  while (!answer.done()) {
    if (listener.cancelled()) {
      answer.cancel();
      break;
    }
    (speculation != nullptr ? *speculation : no_guesses).advance(engine, answer, engine.stride());
    for (const Piece& piece : answer.take_pieces()) {
      text += piece.text;
      if (!piece.text.empty()) listener.on_text(piece.text);
    }
  }
  return {answer.progress(), std::move(text)};
}

}  // namespace ochre
