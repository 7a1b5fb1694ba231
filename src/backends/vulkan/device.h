#pragma once

#include <map>
#include <mutex>
#include <span>

#include "backends/vulkan/adapters.h"

namespace ochre::vulkan {

struct Buffer {
  VkBuffer handle = nullptr;
  VkDeviceMemory memory = nullptr;
  uint64_t bytes = 0;
  std::byte* address = nullptr;  // for shaders
  std::byte* host = nullptr;     // if it is the host's memory
};

// An opened adapter, with its one queue and its pipelines. It lasts as long as the process, and any thread may use it.
class Device {
 public:
  static Device& of(const gpu::Gpu& gpu);

  const Adapter& adapter() const { return adapter_; }
  VkDevice handle() const { return handle_; }
  VkPipelineLayout layout() const { return layout_; }
  void check(VkResult result, std::string_view action) const { vulkan::check(result, adapter_.gpu.name, action); }

  Buffer allocate(uint64_t bytes, bool on_host) const;
  void release(const Buffer& buffer) const;
  void submit(std::span<const VkCommandBuffer> commands, VkFence fence);

  // Compiled on first use.
  VkPipeline pipeline(const Kernel& kernel, gpu::Route route);
  // Stores the driver's cache of pipelines on disk, if it has gained any.
  void keep_pipelines();

 private:
  explicit Device(const Adapter& adapter);
  uint32_t memory_type(uint32_t allowed, bool on_host) const;

  const Adapter& adapter_;
  VkDevice handle_ = nullptr;
  VkQueue queue_ = nullptr;
  VkPipelineLayout layout_ = nullptr;
  VkPipelineCache cache_ = nullptr;
  std::mutex queue_mutex_;
  std::mutex pipeline_mutex_;
  std::map<gpu::Route, std::map<Kernel, VkPipeline>> pipelines_;
  size_t kept_bytes_ = 0;
  bool has_new_pipelines_ = false;
  bool can_keep_pipelines_ = true;
};

}  // namespace ochre::vulkan
