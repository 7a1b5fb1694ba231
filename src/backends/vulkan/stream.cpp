#include "backends/vulkan/stream.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/numbers.h"
#include "base/stopwatch.h"

namespace ochre::vulkan {
namespace {

constexpr double longest_submission = 0.5;  // in `Work::seconds`
constexpr int most_groups = 65535;          // that every device takes along one side of a grid
constexpr size_t granule = 16;

// The buffer that holds an address, and how far in.
std::pair<const Buffer&, VkDeviceSize> locate(const std::map<const std::byte*, Buffer>& buffers, const void* address) {
  const auto* byte = static_cast<const std::byte*>(address);
  const auto& [start, buffer] = *std::prev(buffers.upper_bound(byte));
  return {buffer, byte - start};
}

}  // namespace

Stream::Stream(const gpu::Gpu& gpu, gpu::Route route) : device_(Device::of(gpu)), route_(route) {
  const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                     .queueFamilyIndex = device_.adapter().queue_family};
  const VkFenceCreateInfo fence{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  const VkQueryPoolCreateInfo marks{
      .sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = 2};
  try {
    device_.check(api().vkCreateCommandPool(device_.handle(), &pool, nullptr, &pool_), "make room for commands");
    device_.check(api().vkCreateFence(device_.handle(), &fence, nullptr, &fence_), "create a fence");
    device_.check(api().vkCreateQueryPool(device_.handle(), &marks, nullptr, &marks_), "create a timer");
  } catch (...) {
    destroy();
    throw;
  }
}

// Failures are not reported: a card that has failed has already said so, and runs nothing more.
Stream::~Stream() {  // NOLINT(bugprone-exception-escape): only the first call of api() can fail
  try {
    device_.submit({}, fence_);
    api().vkWaitForFences(device_.handle(), 1, &fence_, true, UINT64_MAX);
    destroy();
  } catch (const std::exception&) {
    destroy();
  }
}

void Stream::destroy() {
  api().vkDestroyCommandPool(device_.handle(), pool_, nullptr);
  api().vkDestroyFence(device_.handle(), fence_, nullptr);
  api().vkDestroyQueryPool(device_.handle(), marks_, nullptr);
  for (const Buffers* buffers : {&buffers_, &pinned_}) {
    for (const auto& [address, buffer] : *buffers) device_.release(buffer);
  }
}

void* Stream::allocate_bytes(size_t bytes, uint8_t fill) {
  if (bytes == 0) return nullptr;
  const Buffer buffer = device_.allocate(round_up(bytes, granule), false);
  buffers_[buffer.address] = buffer;
  api().vkCmdFillBuffer(next(Kind::other, Work{1.0 * bytes}.seconds()), buffer.handle, 0, VK_WHOLE_SIZE,
                        fill * 0x01010101U);
  return buffer.address;
}

void* Stream::allocate_pinned_bytes(size_t bytes) {
  if (bytes == 0) return nullptr;
  const Buffer buffer = device_.allocate(round_up(bytes, granule), true);
  pinned_[buffer.host] = buffer;
  return buffer.host;
}

const void* Stream::address_of(const void* pinned) const {
  const auto [buffer, offset] = locate(pinned_, pinned);
  return buffer.address + offset;
}

void Stream::copy_between(const Buffers& targets, void* to, const Buffers& sources, const void* from, size_t bytes) {
  const auto [target, target_offset] = locate(targets, to);
  const auto [source, source_offset] = locate(sources, from);
  const VkBufferCopy region{source_offset, target_offset, bytes};
  api().vkCmdCopyBuffer(next(Kind::other, Work{4.0 * bytes}.seconds()), source.handle, target.handle, 1, &region);
}

void Stream::upload_bytes(void* to, const void* pinned, size_t bytes) {
  copy_between(buffers_, to, pinned_, pinned, bytes);
}

void Stream::download_bytes(void* pinned, const void* from, size_t bytes) {
  copy_between(pinned_, pinned, buffers_, from, bytes);
}

void Stream::copy(void* to, const void* from, size_t bytes) {
  copy_between(buffers_, to, buffers_, from, bytes);
}

// A grid that would take too long is cut, so that its parts can go in different submissions.
void Stream::dispatch_bytes(const Kernel& kernel, const Grid& grid, std::span<const std::byte> arguments) {
  VkPipeline pipeline = device_.pipeline(kernel, route_);
  const double line_seconds = grid.work.seconds() / grid.along;
  const int most_lines = static_cast<int>(std::clamp<double>(longest_submission / line_seconds, 1, most_groups));
  const int lines = divide_up(grid.along, divide_up(grid.along, most_lines));
  std::array<std::byte, pushed_bytes> pushed{};
  std::ranges::copy(arguments, pushed.begin());
  for (int first = 0; first < grid.along; first += lines) {
    const int count = std::min(lines, grid.along - first);
    VkCommandBuffer commands = next(Kind::dispatch, count * line_seconds, grid.is_independent || first > 0);
    std::memcpy(&pushed[argument_bytes], &first, sizeof first);
    api().vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    api().vkCmdPushConstants(commands, device_.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0, pushed.size(), pushed.data());
    api().vkCmdDispatch(commands, grid.across, count, 1);
  }
}

void Stream::make_room(double seconds) {
  if (seconds_ > 0 && seconds_ + seconds > longest_submission) recording_ != nullptr ? close() : flush();
  seconds_ += seconds;
}

VkCommandBuffer Stream::next(Kind kind, double seconds, bool is_independent) {
  make_room(seconds);
  if (open_ == nullptr) {
    const bool is_once = recording_ == nullptr;
    VkCommandBuffer commands = is_once && used_once_ < once_.size() ? once_[used_once_] : nullptr;
    if (commands == nullptr) {
      const VkCommandBufferAllocateInfo wanted{
          .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool_, .commandBufferCount = 1};
      device_.check(api().vkAllocateCommandBuffers(device_.handle(), &wanted, &commands), "make room for commands");
      if (is_once) once_.push_back(commands);
    }
    used_once_ += is_once;
    const VkCommandBufferBeginInfo usage{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                         .flags = is_once ? VkFlags{VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT} : 0U};
    device_.check(api().vkBeginCommandBuffer(commands, &usage), "record commands");
    open_ = commands;
    last_ = Kind::other;
  }
  const bool between_shaders = std::exchange(last_, kind) == Kind::dispatch && kind == Kind::dispatch;
  if (between_shaders && is_independent) return open_;
  VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_SHADER_WRITE_BIT,
                          VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
  VkPipelineStageFlags before = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
  VkPipelineStageFlags after = before;
  if (!between_shaders) {
    barrier.srcAccessMask |= VK_ACCESS_TRANSFER_WRITE_BIT;
    barrier.dstAccessMask |= VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT | VK_ACCESS_HOST_READ_BIT;
    before |= VK_PIPELINE_STAGE_TRANSFER_BIT;
    after = before | VK_PIPELINE_STAGE_HOST_BIT;
  }
  api().vkCmdPipelineBarrier(open_, before, after, 0, 1, &barrier, 0, nullptr, 0, nullptr);
  return open_;
}

void Stream::close() {
  VkCommandBuffer commands = std::exchange(open_, nullptr);
  if (commands == nullptr) return;
  device_.check(api().vkEndCommandBuffer(commands), "record commands");
  if (recording_ == nullptr) return unsubmitted_.push_back(commands);
  recording_->push_back({commands, std::exchange(seconds_, 0)});
}

void Stream::flush(VkFence fence) {
  close();
  seconds_ = 0;
  if (!unsubmitted_.empty()) device_.submit(std::exchange(unsubmitted_, {}), fence);
}

Stream::Graph Stream::record(const std::function<void()>& queue) {
  flush();
  recording_ = &graphs_.emplace_back();
  try {
    queue();
    close();
  } catch (...) {
    open_ = nullptr;
    recording_ = nullptr;
    throw;
  }
  return std::exchange(recording_, nullptr);
}

void Stream::replay(Graph graph) {
  close();
  for (const Leg& leg : *static_cast<const Recording*>(graph)) {
    make_room(leg.seconds);
    unsubmitted_.push_back(leg.commands);
  }
}

void Stream::forget_graphs() {
  for (const Recording& graph : graphs_) {
    for (const Leg& leg : graph) api().vkFreeCommandBuffers(device_.handle(), pool_, 1, &leg.commands);
  }
  graphs_.clear();
}

void Stream::mark(uint32_t which) {
  VkCommandBuffer commands = next(Kind::other, 0);
  api().vkCmdResetQueryPool(commands, marks_, which, 1);
  api().vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, marks_, which);
}

void Stream::timed(const std::function<void()>& queue) {
  if (!std::exchange(has_first_mark_, true)) mark(0);
  has_last_mark_ = false;
  queue();
  mark(1);
  has_last_mark_ = true;
  flush();
}

void Stream::read_timer() {
  has_first_mark_ = has_last_mark_ = false;
  uint64_t ticks[2];
  device_.check(api().vkGetQueryPoolResults(device_.handle(), marks_, 0, 2, sizeof ticks, ticks, sizeof ticks[0],
                                            VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
                "read its timer");
  const Adapter& adapter = device_.adapter();
  const uint64_t elapsed = (ticks[1] - ticks[0]) & UINT64_MAX >> (64 - adapter.timer_bits);
  timed_seconds_ += 1e-9 * adapter.properties.limits.timestampPeriod * static_cast<double>(elapsed);
}

// Waking from sleep can take a good part of a token's time, so work that is expected to be brief is polled.
void Stream::wait() {
  constexpr double brief_seconds = 0.008;
  next(Kind::other, 0);  // its barrier shows the results to the host
  flush(fence_);
  device_.keep_pipelines();
  const Stopwatch stopwatch;
  const bool polls = last_wait_was_brief_ && !device_.adapter().gpu.is_software;
  VkResult result = VK_NOT_READY;
  while (result == VK_NOT_READY && polls && stopwatch.seconds() < brief_seconds)
    result = api().vkGetFenceStatus(device_.handle(), fence_);
  if (result == VK_NOT_READY) result = api().vkWaitForFences(device_.handle(), 1, &fence_, true, UINT64_MAX);
  last_wait_was_brief_ = stopwatch.seconds() < brief_seconds;
  const VkResult reset = api().vkResetFences(device_.handle(), 1, &fence_);
  device_.check(std::min(result, reset), "finish its work");
  used_once_ = 0;
  if (has_last_mark_) read_timer();
}

}  // namespace ochre::vulkan
