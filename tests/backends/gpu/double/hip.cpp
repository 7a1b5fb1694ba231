// A stand-in for the HIP library, which runs the kernels on the host. Nothing that is queued happens before a wait, a
// graph keeps the arguments that it was recorded with, fresh memory is NaN, and one card cannot use what is another's.
#include "backends/gpu/driver/hip.h"

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <list>
#include <map>
#include <new>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "backends/gpu/double/host.h"
#include "backends/gpu/double/lanes.h"
#include "backends/gpu/double/settings.h"

namespace ochre::test {

namespace {

enum Status : int {
  ok = 0,
  invalid_value = 1,
  out_of_memory = 2,
  no_device = 100,
  wrong_device = 101,
  wrong_binary = 209,
  not_found = 500,
  not_ready = 600,
  launch_failure = 719
};

using Work = std::vector<std::function<void()>>;

using Event = std::optional<std::chrono::steady_clock::time_point>;

struct Stream {
  int device;
  Work queued = {};
  Work* recording = nullptr;
};

struct Function {
  int device;
  const Kernel* kernel;
};

struct ElfHeader {
  char identity[16];
  uint16_t type, machine;
  uint32_t version;
  uint64_t entry, segments_at, sections_at;
};
constexpr uint16_t amdgpu_machine = 224;

struct Module {
  int device;
  std::string image;
  std::list<Function> functions = {};
};

// Blocks of one kind of memory, so that a copy with the wrong kind of address can be refused.
class Heap {
 public:
  int allocate(void** address, size_t bytes) {
    *address = operator new(bytes, alignment, std::nothrow);
    if (*address == nullptr) return out_of_memory;
    std::memset(*address, 0xFF, bytes);
    blocks_[static_cast<const char*>(*address)] = bytes;
    used_ += bytes;
    return ok;
  }

  int release(void* address) {
    const auto block = blocks_.find(static_cast<const char*>(address));
    if (block == blocks_.end()) return invalid_value;
    used_ -= block->second;
    blocks_.erase(block);
    operator delete(address, alignment);
    return ok;
  }

  bool holds(const void* address, size_t bytes) const {
    auto block = blocks_.upper_bound(static_cast<const char*>(address));
    if (block == blocks_.begin()) return false;
    --block;
    return static_cast<const char*>(address) + bytes <= block->first + block->second;
  }

  void set_bit(size_t offset) {
    for (const auto& [start, bytes] : blocks_) {
      if (offset < bytes) const_cast<char*>(start)[offset] |= 1;
    }
  }

  size_t used() const { return used_; }

 private:
  static constexpr std::align_val_t alignment{256};

  std::map<const char*, size_t> blocks_;
  size_t used_ = 0;
};

Heap device_heaps[most_cards];
Heap pinned_heap;
std::set<void*> registered;
std::string fault;
bool is_lost = false;
thread_local int current = 0;

bool is_device(int device) {
  return device >= 0 && device < std::ssize(cards());
}

// Whether a call, which `calls` counts, has reached the number that its fault gives.
bool strikes(std::string_view name, uint64_t& calls) {
  const std::optional<uint64_t> first = injected(name, current);
  return first && ++calls >= *first;
}

int queue(Stream* stream, std::function<void()> work) {
  if (is_lost) return launch_failure;
  if (stream->device != current) return wrong_device;
  (stream->recording != nullptr ? *stream->recording : stream->queued).push_back(std::move(work));
  return ok;
}

}  // namespace

extern "C" {

int hipInit(unsigned /*flags*/) {
  return cards().empty() ? no_device : ok;
}
int hipRuntimeGetVersion(int* version) {
  const char* given = std::getenv("HIP_DOUBLE_VERSION");
  *version = given != nullptr ? std::stoi(given) : 70226015;
  return ok;
}
int hipSetDevice(int device) {
  if (!is_device(device)) return wrong_device;
  current = device;
  return ok;
}
int hipSetDeviceFlags(unsigned /*flags*/) {
  return ok;
}

int hipDrvGetErrorString(int error, const char** text) {
  static const std::map<int, const char*> texts = {
      {out_of_memory, "out of memory"},
      {wrong_device, "invalid device ordinal"},
      {wrong_binary, "no kernel image is available for execution on the device"},
      {launch_failure, "unspecified launch failure"}};
  *text = texts.contains(error) ? texts.at(error) : "refused by the double";
  if (error == launch_failure && !fault.empty()) *text = fault.c_str();
  return ok;
}

int hipGetDeviceCount(int* count) {
  *count = static_cast<int>(cards().size());
  return ok;
}

int hipDeviceGetName(char* name, int length, int device) {
  std::strncpy(name, cards().at(device).name.c_str(), length);
  return ok;
}

int hipDeviceGetPCIBusId(char* address, int length, int device) {
  std::strncpy(address, cards().at(device).address.c_str(), length);
  return ok;
}

int hipGetDevicePropertiesR0600(gpu::HipProperties* properties, int device) {
  const std::string name = cards().at(device).chip + ":xnack-";
  std::strncpy(properties->target, name.c_str(), sizeof properties->target - 1);
  properties->integrated = cards().at(device).integrated;
  return ok;
}

int hipDeviceTotalMem(size_t* bytes, int device) {
  *bytes = cards().at(device).bytes;
  return ok;
}

int hipMemGetInfo(size_t* free, size_t* total) {
  if (is_lost) return launch_failure;
  *total = cards().at(current).bytes;
  *free = *total - device_heaps[current].used();
  return ok;
}

int hipMalloc(void** address, size_t bytes) {
  if (is_lost) return launch_failure;
  Heap& heap = device_heaps[current];
  const uint64_t room = injected("out-of-memory", current).value_or(cards().at(current).bytes);
  return heap.used() + bytes > room ? out_of_memory : heap.allocate(address, bytes);
}
int hipFree(void* address) {
  return device_heaps[current].release(address);
}
int hipHostMalloc(void** address, size_t bytes, unsigned /*flags*/) {
  return pinned_heap.allocate(address, bytes);
}
int hipHostFree(void* address) {
  return pinned_heap.release(address);
}

int hipHostRegister(void* address, size_t /*bytes*/, unsigned /*flags*/) {
  return registered.insert(address).second ? ok : invalid_value;
}
int hipHostUnregister(void* address) {
  return registered.erase(address) > 0 ? ok : invalid_value;
}
int hipHostGetDevicePointer(void** on_device, void* address, unsigned /*flags*/) {
  *on_device = address;
  return registered.contains(address) ? ok : invalid_value;
}

int hipEventCreateWithFlags(Event** event, unsigned /*flags*/) {
  *event = new Event;
  return ok;
}
int hipEventDestroy(Event* event) {
  delete event;
  return ok;
}
int hipEventRecord(Event* event, Stream* stream) {
  event->reset();
  return queue(stream, [=] { *event = std::chrono::steady_clock::now(); });
}
int hipEventElapsedTime(float* milliseconds, const Event* start, const Event* end) {
  if (!*start || !*end) return not_ready;
  *milliseconds = std::chrono::duration<float, std::milli>(**end - **start).count();
  return ok;
}

int hipMemcpyHtoDAsync(void* to, const void* from, size_t bytes, Stream* stream) {
  if (!device_heaps[stream->device].holds(to, bytes) || !pinned_heap.holds(from, bytes)) return invalid_value;
  return queue(stream, [=] { std::memcpy(to, from, bytes); });
}

int hipMemcpyDtoHAsync(void* to, const void* from, size_t bytes, Stream* stream) {
  if (!pinned_heap.holds(to, bytes) || !device_heaps[stream->device].holds(from, bytes)) return invalid_value;
  static uint64_t downloads = 0;
  const bool flips = strikes("flip", downloads) && bytes > 0;
  // The source is poisoned once it has been read, so that stale results cannot pass for new ones.
  return queue(stream, [=] {
    std::memcpy(to, from, bytes);
    if (flips) static_cast<char*>(to)[bytes / 2] ^= 0x10;
    std::memset(const_cast<void*>(from), 0xFF, bytes);
  });
}

int hipMemsetD8Async(void* to, unsigned char byte, size_t bytes, Stream* stream) {
  return device_heaps[stream->device].holds(to, bytes) ? queue(stream, [=] { std::memset(to, byte, bytes); })
                                                       : invalid_value;
}

int hipStreamCreateWithFlags(Stream** stream, unsigned /*flags*/) {
  static bool made[most_cards] = {};  // a second queue slows a real card
  if (std::exchange(made[current], true)) return invalid_value;
  *stream = new Stream{current};
  return ok;
}

int hipStreamSynchronize(Stream* stream) {
  if (stream->recording != nullptr) return invalid_value;
  for (const auto& work : std::exchange(stream->queued, {})) {
    if (fault.empty() && !is_lost) work();
  }
  return fault.empty() && !is_lost ? ok : launch_failure;
}

// Asking is a wait too, but the first answer is always no.
int hipStreamQuery(Stream* stream) {
  static bool asked = false;
  asked = !asked;
  return asked ? not_ready : hipStreamSynchronize(stream);
}

// The real code object must be for this chip and must hold each kernel that is asked for.
int hipModuleLoadData(Module** module, const void* image) {
  const auto* header = static_cast<const ElfHeader*>(image);
  if (std::memcmp(header->identity, "\177ELF", 4) != 0 || header->machine != amdgpu_machine) return wrong_binary;
  const std::string bytes(static_cast<const char*>(image), header->sections_at);
  if (injected("wrong-code", current) || bytes.find("amdhsa--" + cards().at(current).chip) == std::string::npos)
    return wrong_binary;
  *module = new Module{current, bytes};
  return ok;
}

int hipModuleUnload(Module* module) {
  delete module;
  fault.clear();  // so that the next test starts afresh
  return ok;
}

int hipModuleGetFunction(Function** function, Module* module, const char* name) {
  const char* route = std::string_view(name).ends_with("_portable") ? "portable" : "native";
  const std::string chip = cards().at(module->device).chip;
  const void* kernel = find_in_library(OCHRE_DOUBLES "/libkernels_" + chip + "_" + route, name);
  if (kernel == nullptr || module->image.find(std::string(name) + ".kd") == std::string::npos) return not_found;
  *function = &module->functions.emplace_back(module->device, static_cast<const Kernel*>(kernel));
  return ok;
}

int hipModuleLaunchKernel(const Function* function, unsigned groups, unsigned groups_y, unsigned groups_z,
                          unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                          Stream* stream, void** arguments, void** extra) {
  if (function->device != stream->device) return wrong_device;
  const Kernel* kernel = function->kernel;
  const bool flat = groups_y * groups_z * threads_y * threads_z == 1 && shared_bytes == 0 && extra == nullptr;
  if (!flat || groups == 0 || threads == 0 || static_cast<int>(threads) > kernel->most_threads) return invalid_value;
  std::vector<uint64_t> frozen((kernel->argument_bytes + 7) / 8);
  std::memcpy(frozen.data(), arguments[0], kernel->argument_bytes);
  return queue(stream, [=] {
    Heap& heap = device_heaps[stream->device];
    if (const auto load = injected("worn", stream->device); load && heap.used() > *load)
      putenv(const_cast<char*>("HIP_DOUBLE_BREAK=matrix"));
    fault = run_kernel(*kernel, groups, threads, frozen.data());
    if (const auto offset = injected("stuck-bit", stream->device)) heap.set_bit(*offset);
  });
}

int hipStreamBeginCapture(Stream* stream, int /*mode*/) {
  if (stream->recording != nullptr) return invalid_value;
  stream->recording = new Work;
  return ok;
}

int hipStreamEndCapture(Stream* stream, Work** graph) {
  *graph = std::exchange(stream->recording, nullptr);
  return *graph != nullptr ? ok : invalid_value;
}

int hipGraphInstantiateWithFlags(Work** executable, const Work* graph, unsigned long long /*flags*/) {
  *executable = new Work(*graph);
  return ok;
}

int hipGraphLaunch(const Work* executable, Stream* stream) {
  static uint64_t replays = 0;
  if (is_lost) return launch_failure;
  if (stream->device != current) return wrong_device;
  for (const auto& work : *executable) queue(stream, work);
  is_lost = strikes("lost", replays);
  return ok;
}

int hipGraphDestroy(Work* graph) {
  delete graph;
  return ok;
}

int hipGraphExecDestroy(Work* executable) {
  return hipGraphDestroy(executable);
}
}

}  // namespace ochre::test
