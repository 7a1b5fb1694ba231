#pragma once

#include <list>

#include "backends/device/queue.h"
#include "backends/vulkan/device.h"
#include "backends/vulkan/shaders/arguments.h"

namespace ochre::vulkan {

// An upper bound on what some commands have to do.
struct Work {
  double bytes = 0;
  double plain_operations = 0;
  double tile_operations = 0;

  // On the slowest Radeon: two compute units that share the host's memory.
  double seconds() const { return bytes / 1e10 + plain_operations / 1e11 + tile_operations / 1e12; }
};

struct Grid {
  int across;
  int along;
  Work work = {};
  bool is_independent = false;  // of the dispatch before it
};

// A user of a device's queue. Each command waits for the one before, and commands are cut into submissions that stay
// far below the two seconds after which a driver may reset the card.
class Stream final : public gpu::Queue {
 public:
  Stream(const gpu::Gpu& gpu, gpu::Route route);
  ~Stream() override;

  std::string target() const override { return device_.adapter().target_on(route_); }
  Features features() const { return device_.adapter().features_on(route_); }
  uint64_t largest_allocation() const override { return device_.adapter().largest_allocation; }

  // What shaders call some pinned memory.
  const void* address_of(const void* pinned) const;
  void copy(void* to, const void* from, size_t bytes);

  template <class Arguments>
  void dispatch(const Kernel& kernel, const Grid& grid, const Arguments& arguments) {
    static_assert(sizeof(Arguments) <= argument_bytes);
    dispatch_bytes(kernel, grid, std::as_bytes(std::span(&arguments, 1)));
  }
  // Starts what is queued, without waiting for it.
  void flush(VkFence fence = nullptr);

  Graph record(const std::function<void()>& queue) override;
  void replay(Graph graph) override;
  void forget_graphs() override;
  void wait() override;

  void timed(const std::function<void()>& queue) override;
  double timed_seconds() const override { return timed_seconds_; }

 private:
  enum class Kind : uint8_t { dispatch, other };
  struct Leg {
    VkCommandBuffer commands;
    double seconds;
  };
  using Recording = std::vector<Leg>;
  using Buffers = std::map<const std::byte*, Buffer>;

  void* allocate_bytes(size_t bytes, uint8_t fill) override;
  void* allocate_pinned_bytes(size_t bytes) override;
  void upload_bytes(void* to, const void* pinned, size_t bytes) override;
  void download_bytes(void* pinned, const void* from, size_t bytes) override;
  void copy_between(const Buffers& targets, void* to, const Buffers& sources, const void* from, size_t bytes);
  void dispatch_bytes(const Kernel& kernel, const Grid& grid, std::span<const std::byte> arguments);

  // Where the next command goes, after any barrier that it needs.
  VkCommandBuffer next(Kind kind, double seconds, bool is_independent = false);
  void make_room(double seconds);
  void close();
  void mark(uint32_t which);
  void read_timer();
  void destroy();

  Device& device_;
  gpu::Route route_;
  VkCommandPool pool_ = nullptr;
  VkFence fence_ = nullptr;
  VkQueryPool marks_ = nullptr;  // at the start and end of timed work
  Buffers buffers_;              // by their address for shaders
  Buffers pinned_;               // by the host's

  VkCommandBuffer open_ = nullptr;
  Kind last_ = Kind::other;
  double seconds_ = 0;  // of the submission, or the recorded leg, so far
  std::vector<VkCommandBuffer> unsubmitted_;
  std::vector<VkCommandBuffer> once_;  // reused after each wait
  size_t used_once_ = 0;
  std::list<Recording> graphs_;
  Recording* recording_ = nullptr;

  bool last_wait_was_brief_ = true;
  bool has_first_mark_ = false;
  bool has_last_mark_ = false;
  double timed_seconds_ = 0;
};

}  // namespace ochre::vulkan
