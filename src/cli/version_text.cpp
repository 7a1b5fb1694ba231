#include <format>
#include <set>

#include "backends/gpu/code_objects.h"
#include "cli/version.h"

namespace ochre::cli {

std::string describe_version() {
  std::set<std::string_view> targets;
  for (const gpu::CodeObject& code : gpu::code_objects()) targets.insert(code.target);
  std::string text = std::format("version: {} ({})\nochre {}\ntargets:", build_number, build_commit, version);
  for (const std::string_view target : targets) text += std::format(" {}", target);
  return text + " vulkan cpu\n";
}

}  // namespace ochre::cli
