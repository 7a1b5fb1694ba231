#include "base/program.h"

#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

namespace ochre {
namespace {

sigset_t stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

}  // namespace

Path program_folder() {
  std::error_code no_procfs;
  const Path program = std::filesystem::read_symlink("/proc/self/exe", no_procfs);
  return no_procfs ? "/" : program.parent_path();
}

Path home_folder() {
  const char* home = std::getenv("HOME");
  return home != nullptr ? home : "/";
}

// libcurl's built-in path leads into the toolchain's folder, which an installed copy does not have.
std::string system_certificates() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch, NixOS
                           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora, RHEL
                           "/etc/ssl/ca-bundle.pem",                             // SUSE
                           "/etc/ssl/cert.pem"}) {
    if (std::error_code ignored; std::filesystem::exists(path, ignored)) return path;
  }
  return {};
}

std::vector<std::string_view> environment() {
  std::vector<std::string_view> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

void prepare_streams() {}

void release_free_memory() {
  malloc_trim(0);
}

size_t format_local_time(std::span<char> into, const std::string& format, std::time_t time) {
  std::tm local{};
  localtime_r(&time, &local);
  return std::strftime(into.data(), into.size(), format.c_str(), &local);
}

// Every later thread inherits the mask.
StopRequest::StopRequest() {
  const sigset_t signals = stop_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

void StopRequest::wait() const {
  const sigset_t signals = stop_signals();
  int signal = 0;
  sigwait(&signals, &signal);
}

void StopRequest::make(std::jthread& waiter) const {
  pthread_kill(waiter.native_handle(), SIGINT);
}

}  // namespace ochre
