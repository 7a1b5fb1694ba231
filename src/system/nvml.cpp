#include "system/nvml.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/os.h"

namespace ochre::system {
namespace {

// These follow nvml.h.
constexpr int success = 0;
constexpr int insufficient_size = 7;
constexpr int function_not_found = 13;

struct PciInfo {
  char short_text[16];
  unsigned domain, bus, device, device_id, subsystem_id;
  char text[32];
};

struct Utilization {
  unsigned gpu, memory;
};

struct Memory {
  unsigned version = sizeof(Memory) | 2 << 24;
  uint64_t total, reserved, free, used;
};

struct FieldValue {
  unsigned field, scope;
  int64_t timestamp, latency;
  int type, status;
  uint64_t value;
};

struct ProcessInfo {
  unsigned pid;
  uint64_t bytes;  // all ones if unknown
  unsigned gpu_instance, compute_instance;
};

static_assert(sizeof(PciInfo) == 68 && sizeof(Memory) == 40 && sizeof(FieldValue) == 40 && sizeof(ProcessInfo) == 24);

// The library answers zero for some sensors that a card lacks.
std::optional<double> nonzero(std::optional<unsigned> value, double units = 1) {
  return value && *value != 0 ? std::optional(*value / units) : std::nullopt;
}

}  // namespace

template <class... Arguments>
int Nvml::call(const char* function, Arguments... arguments) const {
  const auto address = reinterpret_cast<int (*)(Arguments...)>(os::find_symbol(library_, function));
  return address != nullptr ? address(arguments...) : function_not_found;
}

template <class T, class... Arguments>
std::optional<T> Nvml::ask(const char* function, Arguments... arguments) const {
  T result{};
  return call(function, arguments..., &result) == success ? std::optional(result) : std::nullopt;
}

// The library stays loaded, since the CUDA runtime may share it.
Nvml::Nvml(const std::string& library) {
  const os::Library opened = os::open_library(library);
  library_ = opened.handle;
  if (library_ == nullptr) throw Error("NVML does not load ({}); install NVIDIA's driver", opened.text);
  if (const int status = call("nvmlInit_v2"); status != success)
    throw Error("NVML does not start (error {}); check that `nvidia-smi` works, or restart after an update", status);
}

Nvml::~Nvml() {
  call("nvmlShutdown");
}

std::vector<Nvml::Device> Nvml::devices() const {
  std::vector<Device> found;
  const unsigned count = ask<unsigned>("nvmlDeviceGetCount_v2").value_or(0);
  for (unsigned index = 0; index < count; ++index) {
    const std::optional<void*> handle = ask<void*>("nvmlDeviceGetHandleByIndex_v2", index);
    if (!handle) continue;
    const std::optional<PciInfo> pci = ask<PciInfo>("nvmlDeviceGetPciInfo_v3", *handle);
    std::array<char, 97> name{};
    call("nvmlDeviceGetName", *handle, name.data(), unsigned{name.size() - 1});
    found.push_back(
        {*handle, pci ? std::format("{:04x}:{:02x}:{:02x}.0", pci->domain, pci->bus, pci->device) : "", name.data()});
  }
  return found;
}

Readings Nvml::read(const Device& device) const {
  constexpr int die_sensor = 0;
  constexpr int slowdown_threshold = 1;
  constexpr int memory_threshold = 2;
  constexpr int core_clock = 0;
  constexpr int memory_clock = 2;
  constexpr unsigned memory_temperature_field = 82;
  void* card = device.handle;
  Readings readings;
  if (const auto load = ask<Utilization>("nvmlDeviceGetUtilizationRates", card)) readings.load_percent = load->gpu;
  if (const auto memory = ask<Memory>("nvmlDeviceGetMemoryInfo_v2", card)) {
    readings.used_bytes = memory->used;
    readings.total_bytes = memory->total;
  }
  readings.edge.celsius = nonzero(ask<unsigned>("nvmlDeviceGetTemperature", card, die_sensor));
  readings.edge.critical = nonzero(ask<unsigned>("nvmlDeviceGetTemperatureThreshold", card, slowdown_threshold));
  FieldValue field{.field = memory_temperature_field};
  if (call("nvmlDeviceGetFieldValues", card, 1, &field) == success && field.status == success)
    readings.memory.celsius = nonzero(static_cast<unsigned>(field.value));
  readings.memory.critical = nonzero(ask<unsigned>("nvmlDeviceGetTemperatureThreshold", card, memory_threshold));
  readings.watts = nonzero(ask<unsigned>("nvmlDeviceGetPowerUsage", card), 1e3);
  readings.limit_watts = nonzero(ask<unsigned>("nvmlDeviceGetEnforcedPowerLimit", card), 1e3);
  readings.core_mhz = ask<unsigned>("nvmlDeviceGetClockInfo", card, core_clock);
  readings.memory_mhz = ask<unsigned>("nvmlDeviceGetClockInfo", card, memory_clock);
  auto reasons = ask<uint64_t>("nvmlDeviceGetCurrentClocksEventReasons", card);
  if (!reasons) reasons = ask<uint64_t>("nvmlDeviceGetCurrentClocksThrottleReasons", card);  // its name before 535
  // The remaining bits stand for idleness, and for clocks that someone has chosen.
  if (reasons) readings.throttling = throttle_causes(*reasons, {{"power", 0x84}, {"temperature", 0x60}, {"other", 8}});
  return readings;
}

std::vector<Holder> Nvml::holders(const Device& device, const Path& root) const {
  std::vector<Holder> found;
  for (const char* list : {"nvmlDeviceGetComputeRunningProcesses_v3", "nvmlDeviceGetGraphicsRunningProcesses_v3"}) {
    std::vector<ProcessInfo> processes;
    unsigned count = 32;
    int status = insufficient_size;
    for (int attempt = 0; attempt < 3 && status == insufficient_size; ++attempt) {
      processes.resize(count *= 2);
      status = call(list, device.handle, &count, processes.data());
    }
    processes.resize(status == success ? count : 0);
    for (const ProcessInfo& process : processes) {
      const auto pid = static_cast<int>(process.pid);
      if (std::ranges::find(found, pid, &Holder::pid) != found.end()) continue;  // it both computes and draws
      found.push_back({device.pci_address, pid, name_of_driver_pid(root, pid, "/dev/nvidia"),
                       process.bytes == ~uint64_t{0} ? std::nullopt : std::optional(process.bytes)});
    }
  }
  return found;
}

}  // namespace ochre::system
