#pragma once

#include <cstdint>
#include <cstdio>
#include <string>

namespace ochre {

// This process's memory as the system reports it.
struct ResidentMemory {
  uint64_t bytes = 0;
  uint64_t peak_bytes = 0;
};
ResidentMemory resident_memory();

std::string processor_name();
bool is_terminal(std::FILE* stream);

// Makes a write past the file size limit fail like one to a full disk, where it would have ended the process.
void survive_file_size_limit();

// While one exists, Ctrl-C is recorded and does not end the process. One at a time.
class Interruption {
 public:
  Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  bool requested() const;
  void clear();

 private:
  void (*previous_)(int);
};

}  // namespace ochre
