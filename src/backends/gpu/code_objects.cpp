#include "backends/gpu/code_objects.h"

#include <zstd.h>

#include <algorithm>
#include <functional>
#include <map>

#include "base/error.h"
#include "system/chips.h"

namespace ochre::gpu {
namespace {

// Best first. NVIDIA's code is PTX, which any later chip compiles for itself.
std::vector<std::string> targets_that_run_on(std::string_view chip) {
  std::vector<std::string> targets = {std::string(chip)};
  if (const std::string_view generic = generic_target(chip); !generic.empty()) targets.emplace_back(generic);
  if (chip.starts_with("sm_")) {
    for (int older = std::stoi(std::string(chip.substr(3))) - 1; older >= 80; --older)
      targets.push_back(std::format("sm_{}", older));
  }
  return targets;
}

}  // namespace

std::string_view family_of(std::string_view target, Route route) {
  if (route == Route::portable) return "plain";
  if (target.starts_with("sm_")) return "nvidia";
  if (target.starts_with("gfx12")) return "rdna4";
  if (target.starts_with("gfx11")) return "rdna3";
  const bool has_mfma = target == "gfx908" || target == "gfx90a" || target == "gfx942" || target == "gfx9-4-generic";
  return has_mfma ? "cdna" : "plain";
}

std::string CodeObject::image() const {
  std::string bytes(ZSTD_getFrameContentSize(compressed.data(), compressed.size()), '\0');
  if (ZSTD_isError(ZSTD_decompress(bytes.data(), bytes.size(), compressed.data(), compressed.size())) != 0) {
    throw Error("the {} kernels for {} are damaged; install ochre again", module, target);
  }
  bytes = bytes.substr(place.offset, place.bytes);
  if (compiled_for != target) relabel(bytes, compiled_for, target);
  return bytes;
}

void relabel(std::string& image, std::string_view from, std::string_view to) {
  constexpr size_t machine_offset = 48;  // the low byte of e_flags
  static const std::map<std::string_view, char> machines = {{"gfx1031", 0x37}, {"gfx1032", 0x38}, {"gfx1033", 0x39},
                                                            {"gfx1034", 0x3E}, {"gfx1035", 0x3D}, {"gfx1036", 0x45},
                                                            {"gfx1200", 0x48}};
  constexpr std::string_view triple = "amdgcn-amd-amdhsa--";
  image.at(machine_offset) = machines.at(to);
  image.replace(image.find(std::format("{}{}", triple, from)), triple.size() + from.size(),
                std::format("{}{}", triple, to));
}

std::string_view find_code_target(std::string_view chip, Route route) {
  for (const std::string& target : targets_that_run_on(chip)) {
    for (const CodeObject& object : code_objects()) {
      if (object.target == target && object.route == code_route(route)) return object.target;
    }
  }
  return {};
}

std::string describe_missing_code(std::string_view chip, Route route) {
  std::string built;
  for (const CodeObject& object : code_objects()) {
    if (object.module == "common" && object.route == code_route(route))
      built += std::format("{}{}", built.empty() ? "" : ", ", object.target);
  }
  return std::format("this build has no {} kernels for {} (it has: {})", route_name(code_route(route)), chip,
                     built.empty() ? "none" : built);
}

std::string buildable_target(std::string_view chip) {
  for (const std::string& target : targets_that_run_on(chip)) {
    if (std::string_view(" " OCHRE_ALL_TARGETS " ").find(" " + target + " ") != std::string_view::npos) return target;
  }
  return "";
}

std::string_view code_target_for(std::string_view chip, Route route) {
  const std::string_view target = find_code_target(chip, route);
  if (!target.empty()) return target;
  throw Error("{}; if docs/gpus.md lists that chip, build with OCHRE_TARGETS={}, and otherwise pass --device cpu",
              describe_missing_code(chip, route), chip);
}

Geometry default_geometry(const Gpu& gpu, Route route) {
  return Geometry(family_of(code_target_for(gpu.target, route), route));
}

uint64_t code_fingerprint(const Gpu& gpu, Route route) {
  const std::string_view target = code_target_for(gpu.target, route);
  uint64_t fingerprint = 0;
  for (const CodeObject& object : code_objects()) {
    if (object.target == target && object.route == code_route(route))
      fingerprint = fingerprint * 31 + std::hash<std::string_view>()(object.compressed);
  }
  return fingerprint;
}

}  // namespace ochre::gpu
