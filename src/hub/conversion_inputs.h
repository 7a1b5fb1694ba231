#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/file.h"
#include "hub/safetensors.h"

// Identifies what a conversion reads, so that commits which differ only in other files share one converted model.
namespace ochre::hub {

// All that `convert` reads besides the weights.
inline constexpr std::string_view description_files[] = {
    "config.json",       "generation_config.json", "tokenizer_config.json", "special_tokens_map.json",
    "added_tokens.json", "chat_template.jinja",    "chat_template.json",    "tokenizer.json",
    "tokenizer.model",   weights_index_name};

// A hash of the snapshot's description files and of `weight_digests`, which maps each weight file to the hub's digest.
std::string compute_fingerprint(const Path& snapshot, std::map<std::string, std::string> weight_digests);

// The same, with the digests of the snapshot's own weight files. Empty if one is missing.
std::string compute_snapshot_fingerprint(const Path& snapshot);

}  // namespace ochre::hub
