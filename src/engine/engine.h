#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "engine/cache.h"
#include "engine/draft_head.h"
#include "engine/hosts/relay.h"
#include "engine/options.h"
#include "engine/placement.h"
#include "gguf/reader.h"
#include "models/model.h"
#include "plan/backend.h"

namespace ochre {

// A model loaded on its devices, with the cache of its sequences.
class Engine {
 public:
  Engine(const gguf::File& file, const EngineOptions& options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  // Takes any number of rows. Each must stand at the next position of its sequence. The result is valid until the next
  // call. After an Error, no sequence holds more than it did before the call.
  const Output& run(std::span<const Row> rows);
  // Across hosts, `run` has two halves, so that a call can be under way on each. The rows join their sequences at once,
  // and calls finish in order. After an Error from `finish`, all of them have been abandoned.
  int depth() const { return depth_; }
  void start(std::span<const Row> rows);
  const Output& finish();
  // Takes back the rows of every call that is under way.
  void abandon();
  // Discards every sequence and every call in flight. It is the only valid call after a method has thrown
  // std::bad_alloc, and can be repeated if it throws that itself.
  void reset_cache();
  // The length of a piece of a prompt that keeps every host busy.
  int stride() const;

  // Rows that continue a sequence, and want nothing.
  std::vector<Row> rows_for(int sequence, std::span<const Token> tokens, Phase phase) const;
  // Appends tokens to a sequence; `want` and `sampling` apply to the last of them.
  const Output& append(int sequence, std::span<const Token> tokens, Phase phase, Want want,
                       const Sampling* sampling = nullptr);

  std::span<const Token> tokens(int sequence) const { return cache_.tokens(sequence); }
  // Forgets all but the first `length` positions, and returns how many are left. With recurrent state or a window that
  // may be fewer, unless `length` is a checkpoint, or only takes back `revocable_rows` of the last call's decode rows.
  int truncate(int sequence, int length);
  // Truncates to what agrees with a text, short of its last token, whose logits are not kept.
  int keep_start_of(int sequence, std::span<const Token> text);
  // Makes an empty sequence share up to `length` positions of another, and returns how many, as `truncate` does.
  int fork(int from, int to, int length);
  // Moves `sequence` to `cache_namespace`. If it was in another, its tokens are discarded.
  void assign_namespace(int sequence, const std::string& cache_namespace);
  void checkpoint(int sequence) { cache_.checkpoint(sequence); }
  int revocable_rows() const;

  // What the model's own MTP layer expects after `token`, which is the sequence's next.
  std::vector<Token> guess(int sequence, Token token, int most, const Sampling& sampling,
                           std::vector<float>* logits = nullptr);

  // Later batches add to these, one for each stage, until it is called with none.
  void profile_into(std::span<Profile> profiles) { profiles_ = profiles; }

  // Throws an Error if it is outside the vocabulary.
  void check_token(Token token) const;

  const Cache& cache() const { return cache_; }
  const Model& model() const { return model_; }
  const Placement& placement() const { return placement_; }
  // The positions that all sequences share.
  int context() const { return placement_.cache.context; }
  // The limit for one request: `context`, capped at the length that the model supports. `run` does not enforce it, so
  // benchmarks can go deeper.
  int get_max_sequence_length() const { return std::min(context(), position_limit_); }
  // Logs a warning if that limit is below `context`.
  void log_sequence_cap() const;
  // For error messages: "raise <context_flag>", or another suggestion if that would not raise the limit.
  std::string suggest_longer_context(std::string_view context_flag = "-c") const;
  Pooling get_pooling() const { return pooling_; }
  int threads() const { return pool_->size(); }
  const std::shared_ptr<ThreadPool>& pool() const { return pool_; }

 private:
  struct Call {
    std::vector<Row> rows;
    int batches = 0;  // that have yet to come back
  };

  Cache create_cache();
  void check_room(std::span<const Row> rows) const;
  void check_rows(std::span<const Row> rows) const;
  void start(std::span<const Row> rows, int batch_rows);
  void gather(std::span<const Row> batch, Output& last);

  Model model_;
  int position_limit_;
  Pooling pooling_;
  std::shared_ptr<ThreadPool> pool_;
  Placement placement_;
  Cache cache_;
  std::optional<DraftHead> head_;
  std::optional<hosts::Relay> relay_;
  int depth_;
  std::deque<Call> calls_;
  std::vector<Row> batch_;
  Output output_;
  std::span<Profile> profiles_;
  bool verbose_;
};

}  // namespace ochre
