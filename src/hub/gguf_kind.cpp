#include "hub/gguf_kind.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "base/error.h"
#include "gguf/header.h"
#include "hub/choice.h"
#include "hub/folders.h"
#include "hub/settings.h"

namespace ochre::hub {
namespace {

bool contains_keyword(std::string_view text, std::initializer_list<std::string_view> keywords) {
  return std::ranges::any_of(keywords, [&](std::string_view keyword) { return text.find(keyword) != text.npos; });
}

// An MTP-only file has the metadata of its target model, but not the target's first layer.
bool is_mtp_only(const Path& path, const gguf::HeaderSummary& first_header, const std::string& architecture) {
  const int64_t mtp_layer_count = first_header.metadata.integer(architecture + ".nextn_predict_layers", 0);
  if (mtp_layer_count <= 0) return false;
  if (first_header.metadata.integer(architecture + ".block_count", 0) == mtp_layer_count) return true;
  const auto has_first_layer = [](const gguf::HeaderSummary& header) {
    return std::ranges::any_of(header.tensor_names, [](const std::string& name) { return name.starts_with("blk.0."); });
  };
  if (has_first_layer(first_header)) return false;
  const std::vector<std::string> part_names = list_parts(path.filename().string());
  if (first_header.metadata.integer("split.count", 1) > std::ssize(part_names)) return false;
  return std::none_of(part_names.begin() + 1, part_names.end(), [&](const std::string& part_name) {
    const Path part_path = path.parent_path() / part_name;
    return size_of(part_path) == 0 || has_first_layer(gguf::read_header_summary(part_path));
  });
}

GgufKind read_kind(const Path& path) {
  const gguf::HeaderSummary header = gguf::read_header_summary(path);
  const gguf::Metadata& metadata = header.metadata;
  const std::string type = metadata.text("general.type", ""), architecture = metadata.text("general.architecture", "");
  if (type == "imatrix" || metadata.has("imatrix.chunk_count")) return GgufKind::importance_matrix;
  if (type == "adapter" || metadata.has("adapter.type")) return GgufKind::adapter;
  if (type == "mmproj" || type == "projector" || architecture == "clip") return GgufKind::projector;
  if (architecture == "controlvector") return GgufKind::control_vector;
  // Forks add prefixes and suffixes to upstream's architecture names.
  const bool is_drafter = contains_keyword(architecture, {"dflash", "dspark", "eagle3", "assistant"}) ||
                          metadata.has(architecture + ".target_layers") || is_mtp_only(path, header, architecture);
  return is_drafter ? GgufKind::drafter : GgufKind::model;
}

}  // namespace

FileVersions get_file_versions(const Path& path) {
  FileVersions versions;
  for (const std::string& part_name : list_parts(path.filename().string())) {
    std::error_code error;
    const Path part_path = path.parent_path() / part_name;
    versions.emplace_back(size_of(part_path), std::filesystem::last_write_time(part_path, error));
    if (error) break;
  }
  return versions;
}

GgufKind classify_gguf(const Path& path) {
  static std::mutex mutex;
  static std::map<Path, std::pair<FileVersions, GgufKind>> cache;
  FileVersions versions = get_file_versions(path);
  const std::lock_guard guard(mutex);
  auto& [cached_versions, kind] = cache[path];
  if (cached_versions == versions) return kind;
  try {
    kind = read_kind(path);
  } catch (const Error&) {
    kind = GgufKind::unknown;
  }
  cached_versions = std::move(versions);
  return kind;
}

bool is_model_gguf(const Path& path) {
  const GgufKind kind = classify_gguf(path);
  return kind == GgufKind::model || (kind == GgufKind::unknown && !has_auxiliary_name(path));
}

bool has_auxiliary_name(const Path& path) {
  return contains_keyword(lower_case(path.filename().string()),
                          {"mmproj", "imatrix", "mtp-", "eagle3-", "dflash-", "dspark-"});
}

ReplacementPolicy make_gguf_policy(GgufKind kind, std::initializer_list<Path> input_paths, bool is_split) {
  ReplacementPolicy policy;
  for (const Path& input_path : input_paths) {
    policy.input_paths.push_back(input_path);
    for (const std::string& part_name : list_parts(input_path.filename().string()))
      policy.input_paths.push_back(input_path.parent_path() / part_name);
  }
  policy.is_replaceable = [kind, is_split](const Path& path) {
    const gguf::Metadata metadata = gguf::read_header_summary(path).metadata;
    return (metadata.integer("split.count", 1) > 1) == is_split &&
           (metadata.integer("split.no", 0) > 0 || classify_gguf(path) == kind);
  };
  policy.refusal_reason =
      std::format("is not {} {}", is_split ? "a part of" : "the single GGUF of", describe_kind(kind));
  return policy;
}

std::string_view describe_kind(GgufKind kind) {
  constexpr std::array descriptions = {"a model",           "a drafter",        "a multimodal projector",
                                       "a LoRA adapter",    "a control vector", "an importance matrix",
                                       "an unreadable file"};
  return descriptions.at(static_cast<size_t>(kind));
}

}  // namespace ochre::hub
