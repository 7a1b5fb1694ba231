#include "base/process.h"

#include <io.h>
#include <windows.h>
// After windows.h.
#include <psapi.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <vector>

#include "base/thread_pool.h"

namespace ochre {
namespace {

std::atomic<bool> interrupted = false;

// Windows removes a handler as it calls it.
void record_interruption(int) {
  std::signal(SIGINT, record_interruption);
  interrupted = true;
}

}  // namespace

ResidentMemory resident_memory() {
  PROCESS_MEMORY_COUNTERS counters{};
  K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  return {counters.WorkingSetSize, counters.PeakWorkingSetSize};
}

std::string processor_name() {
  std::array<char, 256> text{};
  DWORD size = text.size();
  RegGetValueA(HKEY_LOCAL_MACHINE, R"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)", "ProcessorNameString",
               RRF_RT_REG_SZ, nullptr, text.data(), &size);
  const std::string name = text.data();
  return name.substr(0, name.find_last_not_of(' ') + 1);
}

// Within this process's group of up to 64 processors, which is where its threads start.
int usable_cores() {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  GetLogicalProcessorInformation(parts.data(), &bytes);
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
  const auto is_usable_core = [&](const SYSTEM_LOGICAL_PROCESSOR_INFORMATION& part) {
    return part.Relationship == RelationProcessorCore && (allowed == 0 || (part.ProcessorMask & allowed) != 0);
  };
  return std::max<int>(std::ranges::count_if(parts, is_usable_core), 1);
}

// isatty would count NUL too.
bool is_terminal(std::FILE* stream) {
  DWORD mode = 0;
  return GetConsoleMode(reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(stream))), &mode);  // NOLINT(*-int-to-ptr)
}

// Windows has no such limit.
void survive_file_size_limit() {}

Interruption::Interruption() {
  clear();
  previous_ = std::signal(SIGINT, record_interruption);
}

Interruption::~Interruption() {
  std::signal(SIGINT, previous_);
}

bool Interruption::requested() const {
  return interrupted;
}

void Interruption::clear() {
  interrupted = false;
}

}  // namespace ochre
