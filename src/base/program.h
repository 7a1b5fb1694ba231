#pragma once

#include <ctime>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/file.h"

namespace ochre {

// The folder of the program's file, whatever link led to it.
Path program_folder();
Path home_folder();
// The file of the authorities that the system trusts. Empty on Windows, where libcurl asks the system.
std::string system_certificates();
// Each is NAME=VALUE.
std::vector<std::string_view> environment();

// Has the standard streams carry bytes as they are, and a terminal take them as UTF-8 with escape sequences.
void prepare_streams();
// Gives the heap's unused memory back to the system.
void release_free_memory();
// As strftime does on Linux, in the local time zone.
size_t format_local_time(std::span<char> into, const std::string& format, std::time_t time);

// Ctrl-C, or the system's request to end. Make it before any thread, and only once.
class StopRequest {
 public:
  StopRequest();

  void wait() const;
  // Ends the wait of that thread.
  void make(std::jthread& waiter) const;
};

}  // namespace ochre
