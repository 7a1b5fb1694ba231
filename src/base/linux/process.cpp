#include "base/process.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <format>
#include <fstream>
#include <set>
#include <string_view>

#include "base/file.h"
#include "base/numbers.h"
#include "base/thread_pool.h"

namespace ochre {
namespace {

std::atomic<bool> interrupted = false;

// The value in the first line of the form "name: value"; empty if there is none.
std::string field(const std::string& table, std::string_view name) {
  const size_t start = table.find_first_not_of(": \t", table.find(':', table.find(name)));
  return start == std::string::npos ? "" : table.substr(start, table.find('\n', start) - start);
}

}  // namespace

ResidentMemory resident_memory() {
  const std::string status = read_file("/proc/self/status");
  const auto bytes = [&](std::string_view name) { return std::stoull("0" + field(status, name)) * 1024; };
  return {bytes("VmRSS"), bytes("VmHWM")};
}

std::string processor_name() {
  return field(read_file("/proc/cpuinfo"), "model name");
}

int usable_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return std::max(1U, std::thread::hardware_concurrency());
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    std::string siblings = std::to_string(cpu);
    std::ifstream(std::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >> siblings;
    cores.insert(siblings);
  }
  auto count = static_cast<int64_t>(cores.size());
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period) count = std::min(count, divide_up(quota, period));
  return static_cast<int>(count);
}

bool is_terminal(std::FILE* stream) {
  return isatty(fileno(stream)) != 0;
}

void survive_file_size_limit() {
  std::signal(SIGXFSZ, SIG_IGN);
}

Interruption::Interruption() {
  clear();
  previous_ = std::signal(SIGINT, [](int) { interrupted = true; });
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
