#include "engine/engine.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "engine/hosts/spread.h"
#include "engine/position_limit.h"

namespace ochre {
namespace {

// Across hosts, a prompt is cut into this many batches for each, so that filling and draining the ring costs little.
constexpr int batches_for_each_host = 4;
constexpr int least_relayed_rows = 128;  // a GPU's tile

// How many of the first rows make a batch that `Batch` allows.
size_t batch_length(std::span<const Row> rows, const CacheShape& shape, int most) {
  rows = rows.first(std::min<size_t>(rows.size(), std::min(most, shape.batch_rows)));
  if (!shape.recurrent) return rows.size();
  std::vector<bool> has_run(shape.sequences);
  int decode_rows = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    decode_rows += rows[i].phase == Phase::decode;
    if (decode_rows > most_decode_rows || (starts_run(rows, i) && has_run[rows[i].sequence])) return i;
    has_run[rows[i].sequence] = true;
  }
  return rows.size();
}

}  // namespace

Engine::Engine(const gguf::File& file, const EngineOptions& options)
    : model_(describe_model(file, options.overrides)),
      position_limit_(compute_position_limit(file, model_, options.overrides)),
      pooling_(options.pooling ? *options.pooling : read_pooling_type(file.metadata)),
      pool_(options.pool ? options.pool : std::make_shared<ThreadPool>(options.threads)),
      placement_(options.ring != nullptr ? hosts::spread(*options.ring, file, model_, options, *pool_)
                                         : place(model_, options, *pool_)),
      cache_(create_cache()),
      depth_(options.ring != nullptr ? options.ring->size() : 1),
      verbose_(options.verbose) {
  if (options.ring != nullptr) relay_.emplace(*options.ring);
  if (!model_.plan.draft_steps.empty())
    head_.emplace(placement_.stages.back(), cache_, placement_.cache.capacity().rows);
}

Cache Engine::create_cache() {
  return {placement_.cache, [this](int from, int to, bool in_window) {
            relay_ ? relay_->copy_page(from, to, in_window) : placement_.copy_page(from, to, in_window);
          }};
}

// Kernels and graphs take their memory as they are first used.
Engine::~Engine() {
  try {
    if (verbose_) placement_.log_memory("at the end");
  } catch (const std::exception& error) {
    log_line(error.what());
  }
}

const Output& Engine::run(std::span<const Row> rows) {
  if (relay_) {
    start(rows, round_up(divide_up(static_cast<int>(rows.size()), batches_for_each_host * depth_), least_relayed_rows));
    return finish();
  }
  check_room(rows);
  check_rows(rows);
  output_.clear();
  try {
    for (std::span<const Row> rest = rows; !rest.empty(); rest = rest.subspan(batch_.size())) {
      batch_.assign(rest.begin(), rest.begin() + batch_length(rest, placement_.cache, stride()));
      cache_.admit(batch_);
      output_.logits.keep();
      gather(batch_, placement_.run({batch_, cache_.pages(), {}, cache_.window_pages()}, profiles_));
    }
  } catch (const Error&) {
    for (const Row& row : rows) truncate(row.sequence, row.position);
    throw;
  }
  return output_;
}

int Engine::stride() const {
  return placement_.cache.batch_rows * (relay_ ? batches_for_each_host * depth_ : 1);
}

void Engine::start(std::span<const Row> rows) {
  start(rows, placement_.cache.batch_rows);
}

void Engine::start(std::span<const Row> rows, int batch_rows) {
  if (!relay_) throw std::logic_error("on one host, a call has no halves");
  check_room(rows);
  check_rows(rows);
  Call& call = calls_.emplace_back(std::vector(rows.begin(), rows.end()));
  for (; !rows.empty(); rows = rows.subspan(batch_.size())) {
    batch_.assign(rows.begin(), rows.begin() + batch_length(rows, placement_.cache, batch_rows));
    cache_.admit(batch_);
    ++call.batches;
    relay_->send(batch_, cache_);
  }
}

const Output& Engine::finish() {
  output_.clear();
  try {
    for (Call& call = calls_.at(0); relay_ && call.batches > 0;) {
      --call.batches;
      const hosts::Parcel parcel = relay_->receive();
      output_.logits.keep();
      gather(parcel.rows, parcel.run(placement_, profiles_));
    }
  } catch (const Error&) {
    abandon();
    throw;
  }
  calls_.pop_front();
  return output_;
}

// The batches still run here, since other sequences may have come to share their pages.
void Engine::abandon() {
  for (Call& call : calls_) {
    for (; relay_ && call.batches > 0; --call.batches) {
      try {
        hosts::Parcel parcel = relay_->receive();
        for (Row& row : parcel.rows) row.want = Want::nothing;
        gather(parcel.rows, parcel.run(placement_));
      } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): the next batch meets it again
      }
    }
  }
  for (const Call& call : std::exchange(calls_, {})) {
    for (const Row& row : call.rows) truncate(row.sequence, row.position);
  }
}

void Engine::reset_cache() {
  calls_.clear();
  if (relay_) relay_->discard_batches();
  cache_ = create_cache();
  for (int sequence = 0; head_ && sequence < cache_.sequences(); ++sequence) head_->restart(sequence, 0);
}

std::vector<Row> Engine::rows_for(int sequence, std::span<const Token> tokens, Phase phase) const {
  std::vector<Row> rows;
  rows.reserve(tokens.size());
  for (int position = cache_.length(sequence); const Token token : tokens)
    rows.push_back({sequence, position++, token, phase});
  return rows;
}

const Output& Engine::append(int sequence, std::span<const Token> tokens, Phase phase, Want want,
                             const Sampling* sampling) {
  std::vector<Row> rows = rows_for(sequence, tokens, phase);
  if (!rows.empty()) {
    rows.back().want = want;
    rows.back().sampling = sampling;
  }
  return run(rows);
}

int Engine::truncate(int sequence, int length) {
  length = cache_.truncate(sequence, length);
  if (head_) head_->truncate(sequence, length);
  return length;
}

int Engine::fork(int from, int to, int length) {
  // The MTP layer's keys and values must be written first, or `to` would read what the pages' previous owner left.
  if (head_) head_->catch_up(from);
  length = cache_.fork(from, to, length);
  if (head_) head_->restart(to, length);
  return length;
}

void Engine::assign_namespace(int sequence, const std::string& cache_namespace) {
  if (cache_.get_namespace(sequence) == cache_namespace) return;
  truncate(sequence, 0);
  cache_.set_namespace(sequence, cache_namespace);
}

int Engine::keep_start_of(int sequence, std::span<const Token> text) {
  const std::span<const Token> reusable = text.first(text.size() - 1);
  return truncate(sequence, static_cast<int>(std::ranges::mismatch(reusable, tokens(sequence)).in1 - reusable.begin()));
}

int Engine::revocable_rows() const {
  const CacheShape& shape = placement_.cache;
  if (shape.recurrent) return std::min(shape.guesses, shape.batch_rows - 1);
  return most_decode_rows - 1;
}

std::vector<Token> Engine::guess(int sequence, Token token, int most, const Sampling& sampling,
                                 std::vector<float>* logits) {
  const Row row{sequence, cache_.length(sequence), token, Phase::decode, Want::token, &sampling};
  check_rows({&row, 1});
  if (!head_) throw Error("the model was loaded without its MTP layer");
  return head_->guess(sequence, token, most, sampling, logits);
}

void Engine::log_sequence_cap() const {
  if (context() <= position_limit_) return;
  log("warning: the context of {} tokens exceeds the model's trained context, so each sequence is capped at {} tokens",
      context(), position_limit_);
}

std::string Engine::suggest_longer_context(std::string_view context_flag) const {
  return context() < position_limit_ ? std::format("raise {}", context_flag)
                                     : "use a model with a longer trained context";
}

void Engine::check_token(Token token) const {
  if (token < 0 || token >= model_.vocabulary)
    throw Error("token {} is outside the vocabulary of {}", token, model_.vocabulary);
}

void Engine::check_room(std::span<const Row> rows) const {
  if (std::ssize(rows) <= cache_.free_positions()) return;
  throw Error("{} more tokens do not fit in the context of {}, which has room for {}; raise -c or shorten the text",
              rows.size(), context(), cache_.free_positions());
}

void Engine::check_rows(std::span<const Row> rows) const {
  std::vector<int> added(cache_.sequences());
  for (const Row& row : rows) {
    check_token(row.token);
    const int length = cache_.length(row.sequence);
    if (const int next = length + added[row.sequence]++; row.position != next) {
      throw Error("sequence {} continues at position {}, not {}", row.sequence, next, row.position);
    }
    if (row.want != Want::token) continue;
    if (row.sampling == nullptr) throw Error("a row that wants a token needs sampler settings");
    for (const Adjustment& each : row.sampling->adjustments) check_token(each.token);
  }
}

void Engine::gather(std::span<const Row> batch, Output& last) {
  if (head_) {
    last.logits.keep();
    head_->follow(batch, last.hidden);
  }
  if (output_.logits.empty()) {
    output_.logits.swap(last.logits);
  } else {
    output_.logits.append(last.logits);
  }
  output_.tokens.insert(output_.tokens.end(), last.tokens.begin(), last.tokens.end());
  output_.embeddings.insert(output_.embeddings.end(), last.embeddings.begin(), last.embeddings.end());
}

}  // namespace ochre
