#include "system/topology.h"

#include <format>

#include "system/chips.h"
#include "system/fields.h"

namespace ochre {

Topology read_topology(const Path& root) {
  Topology topology;
  for (const Path& folder : system::entries_of(root / "sys/class/kfd/kfd/topology/nodes")) {
    std::map<std::string, uint64_t> values = read_table(folder / "properties");
    if (values.empty()) {
      ++topology.unreadable_nodes;
    } else if (values["simd_count"] == 0) {
      ++topology.cpu_nodes;
    } else {
      const uint64_t location = values["location_id"];
      const uint64_t version = values["gfx_target_version"];
      const uint64_t simds_per_unit = values["simd_per_cu"];
      topology.gpus.push_back(
          {.address = std::format("{:04x}:{:02x}:{:02x}.{}", values["domain"], location >> 8, (location >> 3) & 31,
                                  location & 7),
           .target = version == 0 ? "" : chip_name(version / 10000, version / 100 % 100, version % 100),
           .compute_units = static_cast<int>(simds_per_unit == 0 ? 0 : values["simd_count"] / simds_per_unit),
           .render_minor = static_cast<int>(values["drm_render_minor"]),
           .gpu_id = read_number(folder / "gpu_id").value_or(0),
           .unique_id = values["unique_id"],
           .tells_wave_save_size = values.contains("cwsr_size")});
    }
  }
  return topology;
}

}  // namespace ochre
