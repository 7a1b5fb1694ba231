#include "base/output_check.h"

#include <algorithm>

#include "base/error.h"

namespace ochre {
namespace {

bool allows_replacement(const Path& path, const ReplacementPolicy& policy) {
  try {
    return InputFile(path).size() == 0 || (policy.is_replaceable && policy.is_replaceable(path));
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

void check_output(const Path& output_path, const ReplacementPolicy& policy) {
  const std::string name = output_path.string();
  std::error_code ignored;
  for (const Path& input_path : policy.input_paths) {
    if (std::filesystem::equivalent(input_path, output_path, ignored)) {
      throw Error("{}: is the input {}, and a file that is an input is never replaced; choose another output name",
                  name, input_path.string());
    }
  }
  const OutputFile trial(output_path);
  if (!exists(std::filesystem::symlink_status(output_path, ignored))) return;
  if (policy.is_default_name) {
    throw Error("{}: cannot write: a file has this default name already; name the output, or delete that file", name);
  }
  if (!allows_replacement(output_path, policy)) {
    throw Error("{}: cannot write: the existing file {}; choose another output name, or delete that file", name,
                policy.refusal_reason);
  }
}

std::string read_file_prefix(const Path& path, size_t byte_count) {
  const InputFile file(path);
  std::string prefix(std::min<uint64_t>(byte_count, file.size()), '\0');
  file.read(0, std::as_writable_bytes(std::span(prefix)));
  return prefix;
}

}  // namespace ochre
