#pragma once

#include <functional>
#include <list>
#include <map>
#include <shared_mutex>
#include <span>
#include <string>
#include <vector>

#include "backends/device/queue.h"
#include "backends/gpu/backend.h"
#include "backends/gpu/driver/driver.h"

namespace ochre::gpu {

// A user of a card's queue. It owns every allocation, module and graph made through it, until it is destroyed. The
// streams of one card share the queue, and each may be on a thread of its own.
class Stream final : public Queue {
 public:
  Stream(const Gpu& gpu, Route route);
  ~Stream() override;

  std::string target() const override;
  void activate() const override { driver_.activate(ordinal_); }

  // Lets kernels read host memory, which must outlive the stream, and gives their address for it.
  const std::byte* map(std::span<std::byte> host);

  // Queues the kernel KERNEL_MODULE, loading its module on first use.
  template <class Arguments>
  void launch(std::string_view kernel, std::string_view module, int groups, int threads, Arguments arguments) {
    launch_bytes(function(kernel, module), groups, threads, &arguments);
  }
  Route route() const { return route_; }
  void load(std::string_view module);

  // The modules must be loaded already.
  Graph record(const std::function<void()>& queue) override;
  void replay(Graph graph) override;
  void forget_graphs() override;
  void wait() override;

  void timed(const std::function<void()>& queue) override;
  double timed_seconds() const override { return timed_seconds_; }

 private:
  // Held while the queue is used, since whatever enters it during another stream's recording would join that graph.
  std::shared_lock<std::shared_mutex> take_turn() const;
  void* allocate_bytes(size_t bytes, uint8_t fill) override;
  void* allocate_pinned_bytes(size_t bytes) override;
  void upload_bytes(void* to, const void* pinned, size_t bytes) override;
  void download_bytes(void* pinned, const void* from, size_t bytes) override;
  Driver::Handle function(std::string_view kernel, std::string_view module);
  void launch_bytes(Driver::Handle function, int groups, int threads, void* arguments);

  const Driver& driver_;
  int ordinal_;
  std::string chip_;
  Route route_;
  std::string_view code_target_;
  Driver::Handle handle_ = nullptr;
  std::shared_mutex* recorder_ = nullptr;
  bool is_recording_ = false;
  bool last_wait_was_brief_ = true;
  std::vector<void*> allocations_;
  std::vector<void*> pinned_;
  std::vector<void*> mapped_;
  Driver::Handle marks_[2] = {};  // events at the start and end of timed work
  bool is_timing_ = false;
  double timed_seconds_ = 0;
  std::vector<Graph> graphs_;
  std::list<std::string> images_;  // HIP may read a module's image for as long as it is loaded
  std::map<std::string, Driver::Handle, std::less<>> modules_;
  std::map<std::string, Driver::Handle> functions_;
};

}  // namespace ochre::gpu
