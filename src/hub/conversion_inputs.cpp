#include "hub/conversion_inputs.h"

#include <format>

#include "hub/checksum.h"

namespace ochre::hub {
namespace {

// A link has the digest in its target's name, even after the blob is deleted. A file system without links holds the
// file itself.
std::string read_cached_digest(const Path& path) {
  if (std::filesystem::is_symlink(path)) return std::filesystem::read_symlink(path).filename().string();
  if (!std::filesystem::exists(path)) return {};
  Checksum checksum(Checksum::sha256);
  checksum.add_file(path);
  return checksum.finish();
}

}  // namespace

std::string compute_fingerprint(const Path& snapshot, std::map<std::string, std::string> weight_digests) {
  std::map<std::string, std::string> digests = std::move(weight_digests);
  for (const std::string_view name : description_files) digests.emplace(name, read_cached_digest(snapshot / name));
  std::string text;
  for (const auto& [name, digest] : digests) text += std::format("{} {}\n", digest, name);
  return sha1_of(text);
}

std::string compute_snapshot_fingerprint(const Path& snapshot) {
  std::map<std::string, std::string> weight_digests;
  for (const std::string& name : shard_names(snapshot)) {
    weight_digests[name] = read_cached_digest(snapshot / name);
    if (weight_digests[name].empty()) return {};
  }
  return compute_fingerprint(snapshot, std::move(weight_digests));
}

}  // namespace ochre::hub
