// Has the first Vulkan device compile the shaders that take most of a model's time, and runs none. Each name goes to
// stderr before its shader, which is where a driver prints its listing. The arguments are the layouts to cover.
#include <algorithm>
#include <format>

#include "backends/vulkan/backend.h"
#include "backends/vulkan/device.h"
#include "base/log.h"

int main(int count, char** words) try {
  using namespace ochre;
  using namespace ochre::vulkan;
  const Adapter& adapter = adapters().at(0);
  log("device {}, target {}, lacks '{}'", adapter.gpu.description, adapter.gpu.target, adapter.lack);
  const Features& features = adapter.features;
  const auto compile = [&](const std::string& name, const Kernel& kernel) {
    log("shader {}", name);
    Device::of(adapter.gpu).pipeline(kernel, gpu::Route::native);
  };
  for (int index = 0; index < static_cast<int>(LayoutId::count); ++index) {
    const Storage storage{static_cast<LayoutId>(index)};
    const std::string_view name = layout_name(storage.layout);
    if (std::find(words + 1, words + count, name) == words + count) continue;
    for (const int batch : {1, 4})
      compile(std::format("decode {} {}", name, batch), decode_kernel(features, storage, batch, false, 16));
    compile(std::format("prompt {}", name), prompt_kernel(features, storage, prompt_run(512)));
  }
  for (const auto& [size, sharing] : {std::pair(64, 8), {128, 4}, {128, 8}, {256, 6}, {576, 16}}) {
    for (const CacheType type : {CacheType::f16, CacheType::q8_0}) {
      const Attend attend{.heads = sharing,
                          .kv_heads = 1,
                          .head_size = size,
                          .latent = size > 512 ? 512 : 0,
                          .key_type = type,
                          .value_type = type};
      for (const bool decodes : {true, false}) {
        compile(std::format("attend-{} {}x{} {}", decodes ? "decode" : "prompt", sharing, size, cache_type_name(type)),
                attend_kernel(features, attend, decodes).kernel);
      }
    }
  }
  compile("delta", delta_kernel());
} catch (const std::exception& error) {
  ochre::log_line(error.what());
  return 1;
}
