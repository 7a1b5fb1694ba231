#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace ochre {

// The physical cores that this process may use, within its affinity mask and its container's quota.
int usable_cores();

// Workers spin briefly between jobs, because decoding posts one every few microseconds, and then sleep.
class ThreadPool {
 public:
  using Task = std::function<void(int index, int thread)>;

  // `threads` counts the caller. Zero or less means `usable_cores()`.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(workers_.size()) + 1; }

  // Runs the task for every index below `count`, handing indices out in order, and rethrows the first exception.
  // One caller at a time; tasks must not call it.
  void for_each(int count, const Task& task);

 private:
  void stop();
  void serve(int thread);
  void take_tasks(int thread);

  // Indices not yet handed out. It is the only thing that a worker reads before it owns an index, so a worker that
  // wakes late neither delays a job nor sees a stale one.
  alignas(64) std::atomic<int> unclaimed_ = 0;
  alignas(64) std::atomic<int> unfinished_ = 0;
  alignas(64) std::atomic<uint32_t> generation_ = 0;
  std::atomic<bool> stopping_ = false;
  const Task* task_ = nullptr;
  int count_ = 0;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  std::vector<std::jthread> workers_;
};

}  // namespace ochre
