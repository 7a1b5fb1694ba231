#pragma once

#include <string>

namespace ochre::cli {

// Defined in a file that version.cmake writes.
extern const char* const version;
extern const char* const build_commit;  // "unknown" outside a git checkout
extern const int build_number;          // commits so far

// The first line has llama.cpp's form, which launchers read.
std::string describe_version();

}  // namespace ochre::cli
