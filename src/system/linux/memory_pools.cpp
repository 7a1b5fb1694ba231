#include "system/memory_pools.h"

#include <algorithm>
#include <format>

#include "base/log.h"
#include "system/fields.h"
#include "system/gpus.h"

namespace ochre {
namespace {

constexpr uint64_t gibibyte = uint64_t{1} << 30;
constexpr uint64_t page_bytes = 4096;
constexpr uint64_t advised_carve_out = gibibyte / 2;

bool is_near(uint64_t bytes, uint64_t other) {
  return std::max(bytes, other) - std::min(bytes, other) <= other / 50;
}

std::optional<uint64_t> meminfo(const Path& root, const char* key) {
  const std::map<std::string, uint64_t> kibibytes = read_table(root / "proc/meminfo");
  return kibibytes.contains(key) ? std::optional(kibibytes.at(key) << 10) : std::nullopt;
}

// AMD's packaged driver brings its own copy of the module.
const char* ttm_module(const Path& root) {
  return is_there(root / "sys/module/amdttm") ? "amdttm" : "ttm";
}

// Leaves the system an eighth of its memory, from 4 to 16 GiB.
uint64_t advised_gtt(uint64_t ram) {
  return (ram - std::min(ram, std::clamp(ram / 8, 4 * gibibyte, 16 * gibibyte))) / gibibyte * gibibyte;
}

std::string boot_setting(const Path& root, uint64_t gtt) {
  const bool has_old_setting = read_attribute(root / "proc/cmdline").find("amdgpu.gttsize") != std::string::npos;
  return std::format("boot with {}.pages_limit={} on the kernel's command line{}", ttm_module(root), gtt / page_bytes,
                     has_old_setting ? ", in place of amdgpu.gttsize" : "");
}

std::string how_to_raise(const Path& root, const SharedMemory& memory, uint64_t carve_out) {
  const uint64_t ram = meminfo(root, "MemTotal:").value_or(0);
  if (ram == 0) return "ttm.pages_limit on the kernel's command line raises GTT, and the larger pool is used";
  if (const uint64_t gtt = advised_gtt(ram); memory.is_gtt && gtt >= memory.total + gibibyte)
    return std::format("for {}, {}", byte_count(gtt), boot_setting(root, gtt));
  const uint64_t gtt = advised_gtt(ram + carve_out - std::min(carve_out, advised_carve_out));
  if (gtt < memory.total + gibibyte) return "that is about all that this machine can spare";
  return std::format("for {}, set the carve-out to 512 MiB in the firmware and {}", byte_count(gtt),
                     boot_setting(root, gtt));
}

}  // namespace

std::optional<Pools> read_pools(const Path& root, const std::string& address) {
  const auto read = [&](const char* name) { return read_number(pci_folder(root, address) / name); };
  const std::optional<uint64_t> vram = read("mem_info_vram_total");
  if (!vram) return std::nullopt;
  return Pools{{*vram, read("mem_info_vram_used").value_or(0)},
               {read("mem_info_gtt_total").value_or(0), read("mem_info_gtt_used").value_or(0)}};
}

std::optional<uint64_t> available_memory(const Path& root) {
  return meminfo(root, "MemAvailable:");
}

std::optional<SharedMemory> shared_memory(const Path& root, const std::string& address, uint64_t runtime_free,
                                          uint64_t runtime_total) {
  const std::optional<Pools> pools = read_pools(root, address);
  if (!pools) return std::nullopt;
  const Pool vram = pools->vram;
  Pool gtt = pools->gtt;
  const uint64_t pages = read_number(root / "sys/module" / ttm_module(root) / "parameters/pages_limit").value_or(0);
  if (pages > 0 && pages < gtt.total / page_bytes) gtt.total = pages * page_bytes;

  // Today's driver takes the larger pool. Before Linux 6.9.9 it took the carve-out, and then for a while always GTT. A
  // packaged driver may be newer than its kernel, so the runtime's total must bear out either exception.
  const bool keeps_to_carve_out = !is_at_least(kernel_release(root), "6.9.9") && is_near(runtime_total, vram.total);
  const bool keeps_to_gtt = is_near(runtime_total, gtt.total) && !is_near(runtime_total, vram.total);
  const bool is_gtt = !keeps_to_carve_out && (pools->gtt.total > vram.total || keeps_to_gtt);
  const Pool pool = is_gtt ? gtt : vram;
  SharedMemory memory{is_gtt, pool.total - std::min(pool.used, pool.total), pool.total, ""};
  if (is_near(runtime_total, pool.total)) memory.free = std::min(memory.free, runtime_free);

  const std::string source =
      is_gtt ? std::format("the GPU may map {} of the system's memory (GTT)", byte_count(pool.total))
             : std::format("the GPU has the firmware's carve-out of {}", byte_count(pool.total));
  // GTT reserves nothing.
  const uint64_t available = available_memory(root).value_or(memory.free);
  if (is_gtt && available < memory.free) {
    memory.free = available;
    memory.advice = std::format("{}, but only {} is available; close other programs", source, byte_count(available));
  } else if (keeps_to_carve_out) {
    memory.advice =
        source + "; enlarge it in the firmware, or let the GPU use the system's memory with Linux 6.10 or later";
  } else {
    memory.advice = std::format("{}; {}", source, how_to_raise(root, memory, vram.total));
  }
  return memory;
}

}  // namespace ochre
