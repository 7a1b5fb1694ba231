#include "system/linux/amd_sensors.h"

#include <cstring>
#include <sstream>

#include "system/attributes.h"

namespace ochre::system {
namespace {

std::optional<double> read_in(double units, const Path& path) {
  const std::optional<int64_t> value = read_integer(path);
  return value ? std::optional(*value / units) : std::nullopt;
}

// Some firmware fills in a zero for a temperature, a power or a limit that it lacks.
std::optional<double> read_nonzero_in(double units, const Path& path) {
  const std::optional<double> value = read_in(units, path);
  return value == 0 ? std::nullopt : value;
}

// The number of a channel varies with the chip, and its label does not.
void read_hwmon(const Path& folder, Readings& readings) {
  for (const Path& path : entries_of(folder)) {
    const std::string name = path.filename();
    if (!name.ends_with("_label")) continue;
    const auto file = [&](const char* kind) { return folder / (name.substr(0, name.rfind('_') + 1) + kind); };
    const std::string label = read_line(path).value_or("");
    if (label == "sclk") readings.core_mhz = read_in(1e6, file("input"));
    if (label == "mclk") readings.memory_mhz = read_in(1e6, file("input"));
    Temperature* temperature = label == "edge"       ? &readings.edge
                               : label == "junction" ? &readings.junction
                               : label == "mem"      ? &readings.memory
                                                     : nullptr;
    if (temperature == nullptr) continue;
    temperature->celsius = read_nonzero_in(1e3, file("input"));
    temperature->critical = read_nonzero_in(1e3, file("crit"));
  }
  readings.watts = read_nonzero_in(1e6, folder / "power1_average");
  if (!readings.watts) readings.watts = read_nonzero_in(1e6, folder / "power1_input");
  readings.limit_watts = read_nonzero_in(1e6, folder / "power1_cap");
}

// From lines such as "1: 1249Mhz *", of which the current one has the star.
std::optional<double> starred_mhz(const Path& path) {
  std::istringstream lines(read_bytes(path).value_or(""));
  for (std::string line; std::getline(lines, line);) {
    std::string level;
    int mhz = 0;
    if (line.find('*') != std::string::npos && std::istringstream(line) >> level >> mhz) return mhz;
  }
  return std::nullopt;
}

// The field indep_throttle_status of the table gpu_metrics, whose third and fourth bytes are its version. Only versions
// 1.3 and 2.2 to 2.4 have the field, and the driver leaves all ones in what it does not fill.
std::optional<uint64_t> throttle_status(const Path& path) {
  const std::string table = read_bytes(path).value_or("");
  if (table.size() < 4) return std::nullopt;
  const size_t offset = table[2] == 1 && table[3] == 3                    ? 112
                        : table[2] == 2 && table[3] >= 2 && table[3] <= 4 ? 120
                                                                          : 0;
  uint64_t status = 0;
  if (offset == 0 || table.size() < offset + sizeof status) return std::nullopt;
  std::memcpy(&status, &table[offset], sizeof status);
  return status == ~uint64_t{0} ? std::nullopt : std::optional(status);
}

std::optional<std::vector<std::string_view>> read_throttling(const Path& device, const Temperature& junction) {
  std::optional<uint64_t> status = throttle_status(device / "gpu_metrics");
  if (!status) return std::nullopt;
  // RDNA3 and RDNA4 set the junction's bit even when they are cold.
  constexpr uint64_t junction_bit = uint64_t{1} << 36;
  if (junction.celsius && *junction.celsius < junction.critical.value_or(110) - 10) *status &= ~junction_bit;
  constexpr uint64_t group = 0xFFFF;
  return throttle_causes(
      *status, {{"power", group}, {"current", group << 16}, {"temperature", group << 32}, {"other", group << 48}});
}

}  // namespace

Readings read_amd_memory(const Path& device) {
  return {.used_bytes = read_integer(device / "mem_info_vram_used"),
          .total_bytes = read_integer(device / "mem_info_vram_total"),
          .host_used_bytes = read_integer(device / "mem_info_gtt_used"),
          .host_total_bytes = read_integer(device / "mem_info_gtt_total")};
}

Readings read_amd_sensors(const Path& device) {
  Readings readings = read_amd_memory(device);
  readings.load_percent = read_in(1, device / "gpu_busy_percent");
  if (const std::vector<Path> folders = entries_of(device / "hwmon"); !folders.empty())
    read_hwmon(folders[0], readings);
  if (!readings.core_mhz) readings.core_mhz = starred_mhz(device / "pp_dpm_sclk");
  if (!readings.memory_mhz) readings.memory_mhz = starred_mhz(device / "pp_dpm_mclk");
  readings.throttling = read_throttling(device, readings.junction);
  return readings;
}

}  // namespace ochre::system
