#include "engine/scheduler.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <future>
#include <map>
#include <mutex>
#include <new>
#include <thread>

#include "base/log.h"
#include "engine/batcher.h"

namespace ochre {
namespace {

// How often the worker checks its jobs while all of them wait for their clients to read.
constexpr std::chrono::milliseconds backlog_poll_interval{20};

size_t count_payload_bytes(const Update& update) {
  size_t byte_count = std::span(update.embedding).size_bytes();
  for (const Piece& piece : update.pieces)
    byte_count += sizeof piece + piece.text.size() + std::span(piece.alternatives).size_bytes();
  return byte_count;
}

}  // namespace

struct Job::Channel {
  std::atomic<bool> is_abandoned = false;
  std::atomic<bool> is_backlogged = false;
  size_t unfinished = 0;  // the worker's own count of the tasks
  std::mutex mutex;       // for the rest
  std::condition_variable has_news;
  std::map<int, Update> news;  // by task
  size_t unread_bytes = 0;     // in `news`
  size_t untold = 0;           // tasks whose last update has not been returned
  bool is_out_of_memory = false;

  // Called before each step's updates are added, so a client that reads after every step is never backlogged, however
  // much one step produces.
  void update_backlog() {
    const std::scoped_lock lock(mutex);
    is_backlogged = unread_bytes > max_unread_bytes;
  }

  void add(Update update) {
    const std::scoped_lock lock(mutex);
    if (is_out_of_memory) return;
    unread_bytes += count_payload_bytes(update);
    Update& merged = news[update.task];
    try {
      std::ranges::move(update.pieces, std::back_inserter(merged.pieces));
    } catch (const std::bad_alloc&) {
      is_out_of_memory = true;  // before the lock is released, or the client could read a partial update
      throw;
    }
    update.pieces = std::move(merged.pieces);
    merged = std::move(update);
    has_news.notify_one();
  }

  void fail_out_of_memory() {
    const std::scoped_lock lock(mutex);
    is_abandoned = is_out_of_memory = true;
    news.clear();
    has_news.notify_one();
  }
};

Job::~Job() {
  if (channel_) channel_->is_abandoned = true;
}

std::vector<Update> Job::next(std::chrono::milliseconds timeout) {
  std::unique_lock lock(channel_->mutex);
  channel_->has_news.wait_for(lock, timeout, [&] { return channel_->is_out_of_memory || !channel_->news.empty(); });
  if (channel_->is_out_of_memory) throw std::bad_alloc();
  std::vector<Update> updates;
  updates.reserve(channel_->news.size());
  for (auto& [task, update] : channel_->news) {
    channel_->untold -= update.done ? 1 : 0;
    updates.push_back(std::move(update));
  }
  channel_->news.clear();
  channel_->unread_bytes = 0;
  channel_->is_backlogged = false;
  return updates;
}

bool Job::done() const {
  const std::scoped_lock lock(channel_->mutex);
  return channel_->untold == 0;
}

class Scheduler::Worker {
 public:
  Worker(Engine& engine, const Tokenizer& tokenizer, SchedulerOptions options)
      : engine_(engine),
        most_jobs_(engine.cache().sequences() + int64_t{options.queue}),
        batcher_(engine, tokenizer, std::move(options.speculation)),
        status_(batcher_.status()),
        thread_([this] { work(); }) {}

  ~Worker() { stop(); }

  Job submit(std::vector<Task> tasks) {
    for (const Task& task : tasks) check_task(engine_, task.prompt, task.options);
    auto channel = std::make_shared<Job::Channel>();
    channel->unfinished = channel->untold = tasks.size();
    if (tasks.empty()) return Job(channel);
    const std::scoped_lock lock(mutex_);
    require_running();
    if (jobs_ >= most_jobs_) throw Unavailable("all slots are busy and the queue is full; try again soon");
    arrivals_.push_back({std::move(tasks), channel});
    ++jobs_;
    status_.waiting += static_cast<int>(arrivals_.back().tasks.size());
    wake_.notify_one();
    return Job(channel);
  }

  SchedulerStatus status() const {
    const std::scoped_lock lock(mutex_);
    return status_;
  }

  int erase(int slot, const std::string& cache_namespace) {
    std::unique_lock lock(mutex_);
    require_running();
    std::future<int> erased = errands_
                                  .emplace_back([=, this] {
                                    const int count = batcher_.erase(slot, cache_namespace);
                                    publish_status();
                                    return count;
                                  })
                                  .get_future();
    wake_.notify_one();
    lock.unlock();
    return erased.get();
  }

  void stop() {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
    wake_.notify_one();
  }

 private:
  struct Arrival {
    std::vector<Task> tasks;
    std::shared_ptr<Job::Channel> channel;
  };

  void require_running() const {
    if (!status_.fault.empty()) throw Unavailable("the device has failed, so restart the server: {}", status_.fault);
    if (is_stopping_) throw Unavailable("the server is stopping");
  }

  // An abandoned job needs no wake-up: the worker sleeps without a timeout only when it has no job.
  void work() {
    for (bool is_last = false; !is_last || !batcher_.is_idle();) {
      std::unique_lock lock(mutex_);
      const auto has_input = [&] { return is_stopping_ || !arrivals_.empty() || !errands_.empty(); };
      if (batcher_.is_idle() && !is_status_stale_) {
        wake_.wait(lock, has_input);
      } else if (!batcher_.has_runnable_job()) {
        wake_.wait_for(lock, backlog_poll_interval, has_input);
      }
      is_last = is_stopping_;
      std::vector<Arrival> arrivals = std::exchange(arrivals_, {});
      std::vector<std::packaged_task<int()>> errands = std::exchange(errands_, {});
      lock.unlock();

      for (Arrival& arrival : arrivals) add_job(arrival);
      for (auto& errand : errands) errand();
      try {
        run_step(is_last);
        publish_status();
      } catch (const std::bad_alloc&) {
        batcher_.recover_from_out_of_memory();
        is_status_stale_ = true;
      }
      deliver_updates();
    }
  }

  void add_job(Arrival& arrival) {
    const std::shared_ptr<Job::Channel>& channel = arrival.channel;
    try {
      batcher_.add_job(std::move(arrival.tasks),
                       {.report = [this, channel](Update update) { outbox_.emplace_back(channel, std::move(update)); },
                        .is_gone = [channel] { return channel->is_abandoned.load(); },
                        .is_backlogged = [channel] { return channel->is_backlogged.load(); },
                        .report_out_of_memory = [this, channel] { fail_job(*channel); }});
    } catch (const std::bad_alloc&) {
      fail_job(*channel);
    }
  }

  // Throws only std::bad_alloc. Any other exception is a permanent fault.
  void run_step(bool is_last) {
    try {
      if (!is_last && fault_.empty()) batcher_.step();
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      fault_ = error.what();
      log("{}", fault_);
    }
    if (is_last || !fault_.empty()) batcher_.end_all(fault_);
  }

  void publish_status() {
    SchedulerStatus status = batcher_.status();
    status.fault = fault_;
    const std::scoped_lock lock(mutex_);
    for (const Arrival& arrival : arrivals_) status.waiting += static_cast<int>(arrival.tasks.size());
    std::swap(status_, status);
    is_status_stale_ = false;
  }

  // Follows `publish_status`, so that a client that has its last update finds its slot free.
  void deliver_updates() {
    for (const auto& [channel, update] : outbox_) {
      channel->update_backlog();
      if (update.done) finish_tasks(*channel, 1);
    }
    for (auto& [channel, update] : outbox_) {
      try {
        channel->add(std::move(update));
      } catch (const std::bad_alloc&) {
        fail_job(*channel);
      }
    }
    outbox_.clear();
  }

  void fail_job(Job::Channel& channel) {
    finish_tasks(channel, channel.unfinished);
    channel.fail_out_of_memory();
  }

  // A job leaves the queue with its last task.
  void finish_tasks(Job::Channel& channel, size_t task_count) {
    if (channel.unfinished == 0) return;
    channel.unfinished -= task_count;
    const std::scoped_lock lock(mutex_);
    if (channel.unfinished == 0) --jobs_;
  }

  const Engine& engine_;
  const int64_t most_jobs_;
  // The thread's own.
  Batcher batcher_;
  std::vector<std::pair<std::shared_ptr<Job::Channel>, Update>> outbox_;
  std::string fault_;
  bool is_status_stale_ = false;
  // Under the mutex.
  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Arrival> arrivals_;
  std::vector<std::packaged_task<int()>> errands_;
  SchedulerStatus status_;
  int64_t jobs_ = 0;
  bool is_stopping_ = false;

  std::jthread thread_;
};

Scheduler::Scheduler(Engine& engine, const Tokenizer& tokenizer, SchedulerOptions options)
    : worker_(std::make_unique<Worker>(engine, tokenizer, std::move(options))) {
  engine.log_sequence_cap();
}

Scheduler::~Scheduler() = default;

Job Scheduler::submit(std::vector<Task> tasks) {
  return worker_->submit(std::move(tasks));
}

SchedulerStatus Scheduler::status() const {
  return worker_->status();
}

int Scheduler::erase(int slot, const std::string& cache_namespace) {
  return worker_->erase(slot, cache_namespace);
}

void Scheduler::stop() {
  worker_->stop();
}

}  // namespace ochre
