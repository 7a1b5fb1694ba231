#pragma once

#include <chrono>

#include "base/file.h"

namespace ochre {

// False if the process was started with standard input closed or, as by nohup, open only for writing.
bool has_standard_input();

// Whether a read of standard input would return at once, with data or at its end, before `timeout` has passed.
bool wait_for_standard_input(std::chrono::milliseconds timeout);

// Whether standard input is a pipe that the parent process does not have open, as in a shell's `producer | ochre`. Such
// a pipe was made for this process, and an inherited one may stay idle forever. False if the system cannot tell.
bool is_standard_input_dedicated_pipe();

// Whether `path` is the file that standard input is redirected from, such as /dev/stdin.
bool is_standard_input_file(const Path& path);

}  // namespace ochre
