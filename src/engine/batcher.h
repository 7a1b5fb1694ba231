#pragma once

#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/answer.h"
#include "engine/scheduler.h"

namespace ochre {

// Decides which tasks run, in which sequences, and which rows make the next batch. It has no thread of its own.
//
// A job is the tasks of one client request. A task starts when a slot is idle and the cache can hold it and some
// growth. The job with the fewest running tasks goes first, and jobs with equal counts are served round-robin. A job
// with no running task may preempt one that has several. An idle slot keeps its tokens until the pages are needed. If
// the running tasks outgrow the cache even so, the newest task of the job with the most is preempted. Across hosts, a
// batch is under way on each: a part of the running answers, or the next piece of a prompt.
class Batcher {
 public:
  struct Client {
    std::function<void(Update)> report;  // the last has `done`
    std::function<bool()> is_gone;
    // While true, the job's tasks are preempted and none is admitted.
    std::function<bool()> is_backlogged = [] { return false; };
    // The job has been dropped, and gets no more updates. Must not allocate.
    std::function<void()> report_out_of_memory = [] {};
  };

  Batcher(Engine& engine, const Tokenizer& tokenizer, Speculation speculation = {});

  // The tasks must have passed `check_task`. After an exception, none of them has been added.
  void add_job(std::vector<Task> tasks, Client client);
  bool is_idle() const { return jobs_.empty(); }
  // False if every job waits for its client to read.
  bool has_runnable_job() const;
  // Runs one batch, if there is any work. A task's own failure is reported to its client, and anything else is thrown.
  void step();
  // Ends every task: as failed, or with no error, as cancelled.
  void end_all(const std::string& error = {});
  // Restores a consistent state, without allocating, after another method has thrown std::bad_alloc. Drops the jobs
  // with running tasks, or all jobs if there are none. The next step empties the cache.
  void recover_from_out_of_memory();
  int erase(int slot, const std::string& cache_namespace);
  SchedulerStatus status() const;

 private:
  // Fewer rows than this are worth neither a batch, a wait nor a checkpoint.
  static constexpr int min_prefill_row_count = 32;

  struct JobState;
  struct Entry {
    Entry(int64_t number, JobState& owner, int index, Engine& engine, const Tokenizer& tokenizer, Task task)
        : id(number),
          job(&owner),
          task_index(index),
          answer(engine, tokenizer, std::move(task.prompt), std::move(task.options)) {}

    int64_t id;
    JobState* job;
    int task_index;
    Answer answer;
    std::string error;
    bool blames_grammar = false;
    Progress reported;
  };
  struct Slot {
    SlotStatus status;
    int prompt_length = 0;
    int64_t last_use = 0;
  };
  // The slot that can give an answer the most.
  struct Source {
    int slot = 0;
    int reusable = 0;
    bool is_continued = false;  // the answer can take it over at little loss
    int longest_match = 0;      // with any slot, whether it can continue from there or not
  };
  using Entries = std::list<Entry>;
  struct JobState {
    Client client;
    Entries waiting;
    int running_count = 0;
    int64_t queue_order = 0;       // the round-robin position: the lowest is served first
    int64_t wait_start_batch = 0;  // the batch count when it last became runnable with no running task
    bool is_backlogged = false;
  };
  struct Work {
    std::vector<Answer::Share> shares;
    bool reads = false;  // prompts
    int rows = 0;
    int row_limit = 0;
    double seconds_allowed = 0;
    Answer::Turn turn;  // once it is under way
  };

  void reset_engine_if_needed();
  void poll_clients();
  void cancel_job(JobState& job, const std::string& error);
  void remove_finished_tasks();

  // Defined in batcher_admission.cpp.
  std::vector<Entry*> list_running_tasks();
  bool admit_waiting_tasks();
  std::vector<Entry*> select_victims_for(const Entry& entry, const Source& source);
  static Entry* select_victim(std::span<Entry* const> entries);
  Source best_source(const Answer& answer) const;
  bool awaits_shared_start(const Answer& answer, int reusable);
  bool can_admit(const Answer& answer, const Source& source, std::span<Entry* const> running) const;
  void start(Entry& entry, const Source& source);
  int least_used_idle_slot(bool must_hold_text, int spared = -1) const;
  bool evict_for(int positions, int spared = -1);
  bool make_room(int positions);
  void preempt_task(const Entry& entry);
  void release_slot(const Entry& entry);

  bool is_under_way(const Answer& answer) const;
  std::optional<Work> next_work();
  std::vector<Answer::Share> prompt_shares(std::vector<Entry*> entries, int rows);
  bool send(Work& work);
  void land();
  void account(const Work& work);
  void run(std::span<const Answer::Share> shares);
  void report(Entry& entry);

  Engine& engine_;
  const Tokenizer& tokenizer_;
  Speculation speculation_;
  std::vector<Slot> slots_;
  bool streams_experts_;  // from the host, for each batch of prompt rows, so a short one is hardly quicker
  std::list<JobState> jobs_;
  Entries running_;  // the youngest is last
  std::deque<Work> under_way_;
  Stopwatch unaccounted_;
  SchedulerStatus totals_;
  int64_t next_id_ = 0;
  int64_t uses_ = 0;
  int64_t queue_counter_ = 0;
  bool needs_engine_reset_ = false;
  bool may_admit_ = false;  // something has changed since the last try
  bool prompts_next_ = false;
  bool shortest_first_ = false;
  double prompt_rows_per_second_ = 256;
};

}  // namespace ochre
