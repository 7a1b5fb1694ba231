#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "base/file.h"
#include "base/output_check.h"

namespace ochre::hub {

enum class GgufKind : uint8_t {
  model,
  drafter,  // needs a target model: DFlash, EAGLE-3, Gemma's assistant, or MTP layers alone
  projector,
  adapter,
  control_vector,
  importance_matrix,
  unknown,  // the header cannot be read
};

// The size and modification time of a GGUF, or of each part of a split one. Rewriting the file changes them.
using FileVersions = std::vector<std::pair<uint64_t, std::filesystem::file_time_type>>;
FileVersions get_file_versions(const Path& path);

// Classifies a file by its header, never by its name. Of a split file, `path` is the first part. The result is cached
// until the file's size or modification time changes. Thread-safe, and a bad or missing file is not an error.
GgufKind classify_gguf(const Path& path);

// True for `model`. Also true for `unknown`, so that loading reports the damage, unless `has_auxiliary_name(path)`.
bool is_model_gguf(const Path& path);

// Whether the file name has a keyword that publishers use for files other than models, such as "mmproj".
bool has_auxiliary_name(const Path& path);

// For writing a GGUF of that kind, whole or as one part: the output may replace only another such file, and no part of
// the GGUFs at `input_paths`.
ReplacementPolicy make_gguf_policy(GgufKind kind, std::initializer_list<Path> input_paths, bool is_split = false);

// With its article, for messages: "a drafter".
std::string_view describe_kind(GgufKind kind);

}  // namespace ochre::hub
