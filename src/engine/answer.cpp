#include "engine/answer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"

namespace ochre {
namespace {

GenerationOptions with_bans(GenerationOptions options, const Tokenizer& tokenizer, int vocabulary) {
  for (Token token = 0; options.ban_end && token < std::min(tokenizer.size(), vocabulary); ++token) {
    if (tokenizer.ends_generation(token)) options.biases.push_back({token, -INFINITY});
  }
  return options;
}

Piece with_likelihoods(Token token, std::span<const float> logits, int alternatives) {
  const float best = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - best);
  const auto log_probability = [&, log_total = std::log(total)](Token each) {
    return static_cast<float>(logits[each] - best - log_total);
  };
  std::vector<Token> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  const auto last = order.begin() + std::min<size_t>(alternatives, order.size());
  std::ranges::partial_sort(order, last, {}, [&](Token each) { return std::pair(-logits[each], each); });
  Piece piece{.token = token, .log_probability = log_probability(token)};
  for (const Token each : std::span(order.begin(), last)) piece.alternatives.push_back({each, log_probability(each)});
  return piece;
}

template <class T>
std::span<const T> take_first(std::span<const T>& from, size_t count) {
  return std::exchange(from, from.subspan(count)).first(count);
}

}  // namespace

void check_task(const Engine& engine, std::span<const Token> prompt, const GenerationOptions& options) {
  if (prompt.empty()) throw Error("the prompt is empty, and the model has no start token; give it some text");
  if (std::ssize(prompt) > engine.get_max_sequence_length()) {
    throw Error("the prompt has {} tokens, and the context holds {}; shorten it or {}", prompt.size(),
                engine.get_max_sequence_length(), engine.suggest_longer_context());
  }
  if (options.embeds && options.pooling == Pooling::rank) {
    throw Error(
        "pooling type 'rank' is not supported: the model is a reranker, and gives no embeddings; use an "
        "embedding model, or override the type with --pooling");
  }
  if (options.embeds && engine.model().has_classifier_head) {
    throw Error(
        "the model projects its embeddings with 'cls.output.weight', which is not supported; use another embedding "
        "model");
  }
  if (options.biases.size() > most_biases) throw Error("at most {} tokens can be biased", most_biases);
  for (const Token token : prompt) engine.check_token(token);
  for (const Bias& bias : options.biases) engine.check_token(bias.token);
}

// What is left of a batch's output.
struct Answer::Results {
  std::span<const float> logits;
  std::span<const Token> tokens;
  std::span<const float> embeddings;
};

Answer::Answer(Engine& engine, const Tokenizer& tokenizer, std::vector<Token> prompt, GenerationOptions options)
    : engine_(engine),
      tokenizer_(tokenizer),
      options_(with_bans(std::move(options), tokenizer, engine.model().vocabulary)),
      text_(std::move(prompt)),
      prompt_length_(static_cast<int>(text_.size())),
      steering_(options_, tokenizer, text_),
      steered_(text_.size()),
      stops_(options_.stops) {
  if (options_.embeds) pooler_.emplace(options_.pooling, prompt_length_);
}

std::span<const Token> Answer::get_reusable_prefix() const {
  if (!options_.reuses_cache) return {};
  const int length = static_cast<int>(text_.size()) - 1;
  return text().first(pooler_ ? std::min(length, pooler_->get_max_cached_length()) : length);
}

void Answer::move_to(int sequence) {
  if (std::exchange(sequence_, sequence) >= 0) return;
  progress_.cached_tokens = held();
  phase_start_ = Clock::now();
}

void Answer::advance(std::span<const Share> shares) {
  const Turn turn = prepare(shares);
  conclude(turn, turn.answers.front()->engine_.run(turn.rows));
}

Answer::Turn Answer::prepare(std::span<const Share> shares) {
  Turn turn{.starts = {0}};
  for (const Share& share : shares) {
    turn.answers.emplace_back(share.answer)->add_rows(share, turn.rows);
    turn.starts.push_back(turn.rows.size());
  }
  return turn;
}

void Answer::conclude(const Turn& turn, const Output& output) {
  const auto rows_of = [&](size_t i) {
    return std::span(turn.rows).subspan(turn.starts[i], turn.starts[i + 1] - turn.starts[i]);
  };
  Results results{output.logits, output.tokens, output.embeddings};
  try {
    for (size_t i = 0; i < turn.answers.size(); ++i) turn.answers[i]->draw(rows_of(i), results);
  } catch (const Error&) {  // from a grammar's mask
    Engine& engine = turn.answers.front()->engine_;
    engine.abandon();
    for (const Row& row : turn.rows) engine.truncate(row.sequence, row.position);
    throw;
  }
  for (size_t i = 0; i < turn.answers.size(); ++i)
    turn.answers[i]->settle(rows_of(i).front().position, rows_of(i).back().position + 1);
}

int Answer::end_after(int rows) const {
  const int start = held();
  int end = std::min<int>(start + rows, start < prompt_length_ ? prompt_length_ : text_.size());
  for (const int place : options_.checkpoints) end = place > start ? std::min(end, place) : end;
  return end;
}

int Answer::tokens_left() const {
  if (options_.embeds) return 0;
  const int room =
      engine_.get_max_sequence_length() - static_cast<int>(text_.size()) + 1;  // the last token needs no position
  return options_.max_tokens < 0 ? room : std::min(room, options_.max_tokens - progress_.generated_tokens);
}

Sampling Answer::next_sampling() {
  for (; steered_ < text_.size(); ++steered_) steering_.push(text_[steered_]);
  return steering_.sampling(text_);
}

void Answer::add_rows(const Share& share, std::vector<Row>& rows) {
  const int end = end_after(share.rows);
  for (int position = held(); position < end; ++position) {
    rows.push_back({sequence_, position, text_[position], position < prompt_length_ ? Phase::prompt : Phase::decode});
    if (pooler_ && pooler_->needs_position(position)) rows.back().want = Want::embedding;
  }
  if (end < std::ssize(text_) || tokens_left() == 0) return;

  samplings_ = {next_sampling()};
  if (!share.guesses.empty()) {
    Steering ahead = steering_;
    std::vector<Token> longer = text_;
    for (const Token guess : share.guesses) {
      const bool ends = guess < tokenizer_.size() && tokenizer_.ends_generation(guess);
      if (ends || !ahead.push(guess)) break;
      rows.push_back({sequence_, static_cast<int>(longer.size()), guess, Phase::decode});
      longer.push_back(guess);
      samplings_.push_back(ahead.sampling(longer));
    }
  }
  for (size_t i = 0; Row& row : std::span(rows).last(samplings_.size())) {
    row.want = options_.alternatives >= 0 ? Want::logits : Want::token;
    row.sampling = &samplings_[i++];
  }
}

// A draw stands if every guess before it was right.
void Answer::draw(std::span<const Row> rows, Results& results) {
  drawn_.clear();
  bool stands = true;
  for (const Row& row : rows) {
    if (pooler_ && row.want == Want::embedding)
      pooler_->add_hidden_state(row.position, take_first(results.embeddings, engine_.model().plan.hidden_width()));
    if (row.sampling == nullptr) continue;
    stands = stands && (drawn_.empty() || drawn_.back().token == row.token);
    if (row.want == Want::token) {
      const Token token = take_first(results.tokens, 1)[0];
      if (stands) drawn_.push_back({token});
      continue;
    }
    const std::span<const float> logits = take_first(results.logits, engine_.model().vocabulary);
    if (stands)
      drawn_.push_back(with_likelihoods(sample(logits, *row.sampling, row.position), logits, options_.alternatives));
  }
}

void Answer::settle(int start, int end) {
  if (done_) return;
  const auto now = Clock::now();
  const double seconds = std::chrono::duration<double>(now - phase_start_).count();
  if (progress_.generated_tokens > 0) {
    progress_.decode_seconds = seconds;
  } else {
    progress_.prompt_tokens = std::max(progress_.prompt_tokens, end - progress_.cached_tokens);
    progress_.prompt_seconds = seconds;
    if (!drawn_.empty()) phase_start_ = now;
  }
  if (end < held()) return;  // a later turn is under way
  if (start < prompt_length_ && is_checkpoint(held())) engine_.checkpoint(sequence_);
  if (drawn_.empty()) {
    if (unread() == 0) finish(Stop::limit);
    return;
  }
  for (Piece& piece : drawn_) {
    if (!done_) emit(std::move(piece));
  }
  if (unread() < 1) engine_.truncate(sequence_, static_cast<int>(text_.size()) - 1);
}

void Answer::emit(Piece piece) {
  const Token token = piece.token;
  text_.push_back(token);
  ++progress_.generated_tokens;
  // A model's output matrix may be padded past its vocabulary.
  const bool is_known = token < tokenizer_.size();
  const bool ends = is_known && tokenizer_.ends_generation(token);
  // A control token has no text of its own for a stop string to match.
  const bool is_stop = is_known && !ends && std::ranges::count(options_.stops, tokenizer_.piece(token, true)) > 0;
  const bool is_shown = options_.special || is_stop || std::ranges::count(options_.shown, token) > 0;
  piece.text = stops_.push(characters_.push(is_known && (is_shown || !ends) ? tokenizer_.piece(token, is_shown) : ""));
  if (!stops_.found().empty()) {
    progress_.stop_string = stops_.found();
    finish(Stop::stop_string);
  } else if (ends) {
    finish(Stop::end_token);
  } else if (tokens_left() == 0) {
    finish(progress_.generated_tokens == options_.max_tokens ? Stop::limit : Stop::context_full);
  }
  if (done_) piece.text += stops_.flush();
  pieces_.push_back(std::move(piece));
}

void Answer::finish(Stop stop) {
  progress_.stop = stop;
  done_ = true;
}

}  // namespace ochre
