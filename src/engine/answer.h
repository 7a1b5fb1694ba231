#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <vector>

#include "engine/engine.h"
#include "engine/generation_options.h"
#include "engine/pooling.h"
#include "engine/steering.h"
#include "engine/text_stream.h"
#include "text/tokenizer.h"

namespace ochre {

// Throws an Error if the prompt is empty or exceeds `Engine::get_max_sequence_length`, or if a token is outside the
// vocabulary.
void check_task(const Engine& engine, std::span<const Token> prompt, const GenerationOptions& options);

// One prompt on its way to an end. It goes on from whatever its sequence holds of its text, and a row's phase depends
// only on its position, so an answer that loses its cache comes to the same tokens.
class Answer {
 public:
  // What an answer adds to a batch: up to `rows` of its unread text, and after the last of that, any guesses.
  struct Share {
    Answer* answer;
    int rows;
    std::span<const Token> guesses;
  };

  // The rows of some shares.
  struct Turn {
    std::vector<Answer*> answers;
    std::vector<size_t> starts;  // of each answer's rows, and then their end
    std::vector<Row> rows;
  };

  // The task must have passed `check_task`.
  Answer(Engine& engine, const Tokenizer& tokenizer, std::vector<Token> prompt, GenerationOptions options);
  Answer(const Answer&) = delete;
  Answer& operator=(const Answer&) = delete;

  // The sequence must hold a start of the text, short of its last token.
  void move_to(int sequence);
  // Runs the shares as one batch. After an Error, none of them has drawn anything.
  static void advance(std::span<const Share> shares);
  // The same in halves, around the engine's work. Until a turn is concluded, its answers can take part in another only
  // if they `read_on`.
  static Turn prepare(std::span<const Share> shares);
  static void conclude(const Turn& turn, const Output& output);
  bool reads_on() const { return held() < prompt_length_ && !is_checkpoint(held()); }
  void add_checkpoint(int length) { options_.checkpoints.push_back(length); }
  void cancel() { finish(Stop::cancelled); }

  const GenerationOptions& options() const { return options_; }
  int sequence() const { return sequence_; }
  std::span<const Token> text() const { return text_; }  // the prompt, and all that was drawn
  // The prefix of the tokens that may come from the cache. It excludes the last, whose logits are not cached.
  std::span<const Token> get_reusable_prefix() const;
  int prompt_length() const { return prompt_length_; }
  int held() const { return static_cast<int>(engine_.tokens(sequence_).size()); }
  int unread() const { return static_cast<int>(text_.size()) - held(); }
  // Its next row is the token that it drew last.
  bool decodes() const { return progress_.generated_tokens > 0 && unread() == 1; }
  // The length at which a share of this many rows will end, and whether that is a checkpoint.
  int end_after(int rows) const;
  bool is_checkpoint(int length) const { return std::ranges::count(options_.checkpoints, length) > 0; }
  // How many more tokens it may draw.
  int tokens_left() const;
  Sampling next_sampling();

  bool done() const { return done_; }
  Progress& progress() { return progress_; }
  const Progress& progress() const { return progress_; }
  std::vector<Piece> take_pieces() { return std::exchange(pieces_, {}); }
  std::vector<float> take_embedding() { return pooler_ && done_ ? pooler_->take_embedding() : std::vector<float>(); }

 private:
  using Clock = std::chrono::steady_clock;
  struct Results;

  void add_rows(const Share& share, std::vector<Row>& rows);
  void draw(std::span<const Row> rows, Results& results);
  void settle(int start, int end);
  void emit(Piece piece);
  void finish(Stop stop);

  Engine& engine_;
  const Tokenizer& tokenizer_;
  GenerationOptions options_;
  std::vector<Token> text_;
  int prompt_length_;
  int sequence_ = -1;
  Steering steering_;
  size_t steered_;  // tokens of the text that it has seen; it catches up before a batch, where a grammar may fail
  // Of the batch under way: the rules of each draw, and the draws that stand.
  std::vector<Sampling> samplings_;
  std::vector<Piece> drawn_;
  CharacterStream characters_;
  StopFinder stops_;
  std::vector<Piece> pieces_;
  std::optional<EmbeddingPooler> pooler_;
  Progress progress_;
  Clock::time_point phase_start_;
  bool done_ = false;
};

}  // namespace ochre
