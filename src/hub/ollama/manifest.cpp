#include "hub/ollama/manifest.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/log.h"
#include "hub/json.h"
#include "hub/listing.h"
#include "hub/settings.h"

namespace ochre::hub {
namespace {

constexpr size_t most_layers = 64;
constexpr uint64_t largest_text = 16 << 20;

Layer read_layer(const Json& entry, std::string kind) {
  const std::string digest = lower_case(entry["digest"].text());
  const bool is_sha256 = digest.starts_with("sha256:") || digest.starts_with("sha256-");
  if (!is_sha256 || !is_hex(digest.substr(7), 64)) entry["digest"].reject("a SHA-256 digest");
  const int64_t size = entry["size"].integer();
  if (size < 0) entry["size"].reject("a size");
  if (kind != "model" && static_cast<uint64_t>(size) > largest_text) {
    throw Error("{}: its {} layer has {}, and the limit is {}; choose another model", entry.origin(), kind,
                byte_count(size), byte_count(largest_text));
  }
  return {std::move(kind), digest.substr(7), static_cast<uint64_t>(size)};
}

}  // namespace

Manifest parse_manifest(std::string_view text, const std::string& origin) {
  constexpr std::string_view prefix = "application/vnd.ollama.image.";
  constexpr std::array wanted = {"model", "template", "system", "params", "messages"};
  const Json document = Json::parse(text, origin);
  Manifest manifest;
  if (!document["config"]["digest"].text("").empty()) manifest.push_back(read_layer(document["config"], "config"));
  for (const Json& entry : document["layers"].children()) {
    const std::string type = entry["mediaType"].text();
    std::string kind = type.starts_with(prefix) ? type.substr(prefix.size()) : "";
    if (kind == "prompt") kind = "template";  // its earlier name
    if (kind == "adapter") throw Error("{}: has an adapter, which ochre cannot apply; merge it into the model", origin);
    if (std::ranges::find(wanted, kind) != wanted.end()) manifest.push_back(read_layer(entry, kind));
    if (manifest.size() > most_layers) throw Error("{}: has over {} layers; choose another model", origin, most_layers);
  }
  const auto models = std::ranges::count(manifest, "model", &Layer::kind);
  if (models == 0) throw Error("{}: has no GGUF, like Ollama's cloud and MLX models; choose another tag", origin);
  if (models > 1) throw Error("{}: has {} GGUFs, and ochre reads one; choose another tag", origin, models);
  return manifest;
}

}  // namespace ochre::hub
