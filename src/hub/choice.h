#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace ochre::hub {

using ModelPredicate = std::function<bool(const std::string& path)>;

// Picks a GGUF from a repository's paths: `file` if given, else the model whose path is `quant` or contains it, else
// Q4_K_M, Q8_0 or the first model. `is_model` is called on candidates in order of preference, until it accepts one.
// Returns all parts in order, listed or not; nothing if no file matches.
std::vector<std::string> choose_gguf(std::span<const std::string> paths, const std::string& quant,
                                     const std::string& file, const ModelPredicate& is_model);

// The GGUFs of any kind among `paths`, sorted. Of a split file, only the first part.
std::vector<std::string> list_ggufs(std::span<const std::string> paths);

// The paths of all parts of the split file that `path` belongs to, or `path` alone.
std::vector<std::string> list_parts(const std::string& path);

// Less the extension, and the number of a first part.
std::string model_stem(const std::string& path);

}  // namespace ochre::hub
