#include "base/thread_pool.h"

#include <utility>

#include "base/error.h"

namespace ochre {
namespace {

constexpr int most_threads = 1024;
constexpr int spins_before_sleep = 4096;

template <class T>
void wait_for_change(const std::atomic<T>& value, T old) {
  for (int spin = 0; spin < spins_before_sleep; ++spin) {
    if (value.load(std::memory_order_acquire) != old) return;
    __builtin_ia32_pause();
  }
  value.wait(old, std::memory_order_acquire);
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  if (threads <= 0) threads = usable_cores();
  if (threads > most_threads) throw Error("{} threads are over the limit of {}; lower -t", threads, most_threads);
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error& error) {
    stop();
    throw Error("cannot start {} threads: {}; lower -t", threads, error.what());
  }
}

ThreadPool::~ThreadPool() {
  stop();
}

void ThreadPool::stop() {
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
}

void ThreadPool::for_each(int count, const Task& task) {
  if (count == 1 || workers_.empty()) {
    for (int index = 0; index < count; ++index) task(index, 0);
    return;
  }
  task_ = &task;
  count_ = count;
  unfinished_ = count;
  unclaimed_ = count;
  ++generation_;
  generation_.notify_all();
  take_tasks(0);
  while (const int left = unfinished_) wait_for_change(unfinished_, left);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::serve(int thread) {
  for (uint32_t seen = generation_; !stopping_; seen = generation_) {
    take_tasks(thread);
    wait_for_change(generation_, seen);
  }
}

void ThreadPool::take_tasks(int thread) {
  int finished = 0;
  for (int left; (left = unclaimed_.fetch_sub(1)) > 0; ++finished) {
    try {
      (*task_)(count_ - left, thread);
    } catch (...) {
      const std::scoped_lock lock(failure_mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
  }
  if (finished > 0 && unfinished_.fetch_sub(finished) == finished) unfinished_.notify_one();
}

}  // namespace ochre
