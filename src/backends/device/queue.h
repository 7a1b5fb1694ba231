#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace ochre::gpu {

// Runs work on a card in order, and owns the memory and the recordings made through it. Pointers to the card's memory
// are addresses for its kernels, which the host may offset but not follow.
class Queue {
 public:
  using Graph = void*;

  Queue() = default;
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  virtual ~Queue() = default;

  // The chip, and the code that runs on it if that is not its own: "gfx950 (gfx9-4-generic, portable)".
  virtual std::string target() const = 0;
  // Needed before use on another thread, or after another card's.
  virtual void activate() const {}

  virtual uint64_t largest_allocation() const { return UINT64_MAX; }
  // Every byte is `fill`. The default makes floats NaN, so that one that no kernel wrote cannot pass for a result.
  template <class T>
  T* allocate(size_t count, uint8_t fill = 0xFF) {
    return static_cast<T*>(allocate_bytes(count * sizeof(T), fill));
  }
  // Host memory that copies can use without the host's help. It must stay unchanged until the next `wait`.
  template <class T>
  std::span<T> allocate_pinned(size_t count) {
    return {static_cast<T*>(allocate_pinned_bytes(count * sizeof(T))), count};
  }

  template <class T>
  void upload(T* to, std::span<T> pinned) {
    upload_bytes(to, pinned.data(), pinned.size_bytes());
  }
  template <class T>
  void download(std::span<T> pinned, const T* from) {
    download_bytes(pinned.data(), from, pinned.size_bytes());
  }

  // Records what `queue` launches, without running it.
  virtual Graph record(const std::function<void()>& queue) = 0;
  virtual void replay(Graph graph) = 0;
  virtual void forget_graphs() = 0;
  virtual void wait() = 0;

  // The card times what `queue` gives it, between one wait and the next.
  virtual void timed(const std::function<void()>& queue) = 0;
  virtual double timed_seconds() const = 0;

 private:
  virtual void* allocate_bytes(size_t bytes, uint8_t fill) = 0;
  virtual void* allocate_pinned_bytes(size_t bytes) = 0;
  virtual void upload_bytes(void* to, const void* pinned, size_t bytes) = 0;
  virtual void download_bytes(void* pinned, const void* from, size_t bytes) = 0;
};

}  // namespace ochre::gpu
