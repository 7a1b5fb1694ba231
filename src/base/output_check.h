#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/file.h"

namespace ochre {

// Which existing file a command may replace with its output.
struct ReplacementPolicy {
  std::vector<Path> input_paths;  // never replaced, under any spelling or link
  bool is_default_name = false;   // the user did not choose the name, so nothing is replaced
  // Whether a non-empty file is of the kind that the command writes. If it is null or throws an Error, none is.
  std::function<bool(const Path&)> is_replaceable;
  std::string refusal_reason;  // for a file that is not: "is not a model"
};

// Throws an Error if `policy` forbids replacing the file at `output_path`, or if nothing can be written there. Every
// command calls it for each output before its long work starts. It changes nothing.
void check_output(const Path& output_path, const ReplacementPolicy& policy);

// The first `byte_count` bytes, or all of a shorter file.
std::string read_file_prefix(const Path& path, size_t byte_count);

}  // namespace ochre
