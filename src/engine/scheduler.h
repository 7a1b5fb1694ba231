#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "engine/engine.h"
#include "engine/generation_options.h"
#include "engine/speculation.h"
#include "text/tokenizer.h"

namespace ochre {

struct Task {
  std::vector<Token> prompt;
  GenerationOptions options;
};

// What one task of a job has done since the last look.
struct Update {
  int task = 0;
  int slot = 0;
  std::vector<Piece> pieces;  // empty while the prompt is read
  Progress progress;
  bool done = false;
  std::vector<float> embedding;  // when done
  std::string error;             // when done, if it failed
  bool blames_grammar = false;   // for that error
};

// The queue is full, or the scheduler is stopping.
class Unavailable : public Error {
 public:
  using Error::Error;
};

// The submitter's end of some tasks. Destroying it cancels those that are not done. While more than `max_unread_bytes`
// of updates go unread, the tasks are suspended and hold no slot.
class Job {
 public:
  struct Channel;
  static constexpr size_t max_unread_bytes = size_t{1} << 20;

  explicit Job(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}
  Job(Job&&) noexcept = default;
  ~Job();

  // Waits for news, and returns at most one update for each task; none if the time runs out. Throws std::bad_alloc if
  // the scheduler has dropped the job for lack of memory.
  std::vector<Update> next(std::chrono::milliseconds timeout);
  // The last update of every task has been returned.
  bool done() const;

 private:
  std::shared_ptr<Channel> channel_;
};

struct SlotStatus {
  bool busy = false;
  int64_t task_id = -1;         // of the present or latest task
  std::string cache_namespace;  // of that task
  int held_tokens = 0;
  SamplerSettings sampler;
  int max_tokens = -1;
  Progress progress;
};

struct SchedulerStatus {
  std::vector<SlotStatus> slots;
  int running = 0;
  int waiting = 0;
  double cache_use = 0;  // the share of pages that running tasks hold
  std::string fault;     // the device is lost, and every task fails
  // Since the start.
  int64_t prompt_tokens = 0;
  int64_t cached_tokens = 0;
  int64_t generated_tokens = 0;
  double prompt_seconds = 0;
  double decode_seconds = 0;
  int64_t batches = 0;
  int64_t busy_slots = 0;  // summed over the batches
  int longest = 0;         // the most tokens that a sequence has held
  int64_t draft_rounds = 0;
  int64_t guessed = 0;
  int64_t accepted = 0;
};

struct SchedulerOptions {
  int queue = 256;          // jobs that may wait
  Speculation speculation;  // used while one answer runs alone
};

// Runs many answers at once on one thread of its own, which alone touches the engine from then on. Each of the engine's
// sequences is a slot, and any one may grow to `get_max_sequence_length`. Every method may be called from any thread.
class Scheduler {
 public:
  Scheduler(Engine& engine, const Tokenizer& tokenizer, SchedulerOptions options = {});
  ~Scheduler();

  // A task that fails `check_task` is an Error.
  Job submit(std::vector<Task> tasks);
  SchedulerStatus status() const;
  // Forgets what an idle slot holds, and returns how many tokens that was. A busy slot is Unavailable. A slot
  // outside `cache_namespace` is left unchanged, and gives 0.
  int erase(int slot, const std::string& cache_namespace);
  // Refuses new jobs, and ends the others with Stop::cancelled.
  void stop();

 private:
  class Worker;
  std::unique_ptr<Worker> worker_;
};

}  // namespace ochre
