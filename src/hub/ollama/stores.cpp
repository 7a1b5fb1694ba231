#include "hub/ollama/stores.h"

#include <algorithm>
#include <set>

#include "base/log.h"
#include "base/program.h"
#include "hub/checksum.h"
#include "hub/download.h"
#include "hub/folders.h"
#include "hub/json.h"
#include "hub/settings.h"

namespace ochre::hub {
namespace {

namespace fs = std::filesystem;

constexpr const char* all_manifests = "manifests";  // no name, for it has no tag

void add_entries(const Path& tree, OllamaEntry entry, std::vector<OllamaEntry>& entries) {
  for (const Path& path : files_under(tree)) {
    std::string text = path.lexically_relative(tree).generic_string();
    // A temporary file of `write_file` would pass for a tag.
    if (std::ranges::count(text, '/') != 3 || (entry.is_ours && text.ends_with(".partial"))) continue;
    std::ranges::replace(text, '+', ':');
    text[text.rfind('/')] = ':';
    if (const auto name = OllamaName::read(text)) {
      entry.name = *name;
      entry.path = path;
      entries.push_back(entry);
    }
  }
}

// The name of a blob or of its unfinished download, and not of a user's copy such as sha256-DIGEST.gguf.
bool is_blob_name(const std::string& name) {
  const std::string stem = name.substr(0, name.find('.'));
  return stem.starts_with("sha256-") && is_hex(stem.substr(7), 64) && (name == stem || name == unfinished(stem));
}

void read_parameters(const Json& document, Preset& preset) {
  if (document && !document.is_object()) document.reject("an object");
  for (const Json& value : document.children()) {
    if (value.key() == "stop") {
      for (const Json& stop : value.is_text() ? std::vector{value} : value.children()) {
        if (!stop.text().empty()) preset.stops.push_back(stop.text());
      }
    } else if (value) {
      preset.parameters[value.key()] = value.is_flag() ? static_cast<double>(value.flag(false)) : value.real();
    }
  }
}

void read_examples(const Json& document, Preamble& preamble) {
  for (const Json& message : document.children()) {
    const std::string role = lower_case(message["role"].text());
    if (role != "system" && role != "user" && role != "assistant") message["role"].reject("system, user or assistant");
    preamble.examples.push_back({role, message["content"].text("")});
  }
}

}  // namespace

Manifest load_manifest(const Path& path) {
  if (size_of(path) > largest_manifest) throw Error("{}: is too large for a manifest; pull it again", path.string());
  return parse_manifest(read_text(path), path.string());
}

OllamaStores::OllamaStores()
    : ours_(fs::absolute(path_variable({"OCHRE_OLLAMA_CACHE"}, state_folder() / "ollama")) / "v1") {
  if (const Path named = path_variable({"OLLAMA_MODELS"}, {}); !named.empty()) {
    theirs_ = {fs::absolute(named)};
  } else {
    // A user's, then the service's as Ollama's installer, Arch and Fedora set it up.
    theirs_ = {home_folder() / ".ollama/models", "/usr/share/ollama/.ollama/models", "/var/lib/ollama",
               "/var/lib/ollama/.ollama/models"};
  }
}

std::vector<OllamaEntry> OllamaStores::entries() const {
  std::vector<OllamaEntry> found;
  add_entries(ours_ / "manifests", {.is_ours = true}, found);
  add_entries(ours_ / "pending", {.is_ours = true, .is_pending = true}, found);
  for (const Path& store : theirs_) add_entries(store / "manifests", {}, found);
  std::map<Path, fs::file_time_type> times;
  std::error_code gone;
  for (const OllamaEntry& entry : found) times[entry.path] = fs::last_write_time(entry.path, gone);
  std::ranges::stable_sort(found, std::greater{}, [&](const OllamaEntry& entry) { return times[entry.path]; });
  return found;
}

std::optional<OllamaEntry> OllamaStores::find(const OllamaName& name) const {
  for (const OllamaEntry& entry : entries()) {
    if (entry.name != name || entry.is_pending) continue;
    try {
      const auto is_missing = [&](const Layer& layer) { return find_blob(layer).empty(); };
      if (std::ranges::none_of(load_manifest(entry.path), is_missing)) return entry;
      log("{}: is not used, since some of its blobs are missing", entry.path.string());
    } catch (const Error& error) {
      // The registry may have another model under the name that the user gave to this one.
      if (!entry.is_ours) throw;
      log_line(error.what());
    }
  }
  return std::nullopt;
}

Path OllamaStores::find_blob(const Layer& layer) const {
  std::vector<Path> stores = {ours_};
  stores.insert(stores.end(), theirs_.begin(), theirs_.end());
  for (const Path& store : stores) {
    if (Path blob = store / "blobs" / layer.blob_name(); has_size(blob, layer.size)) return blob;
  }
  return {};
}

uint64_t OllamaStores::stored_bytes(const OllamaEntry& entry) const {
  const Path blobs = (entry.path / "../../../../../blobs").lexically_normal();
  uint64_t bytes = 0;
  for (const Layer& layer : load_manifest(entry.path)) {
    bytes += size_of(blobs / layer.blob_name()) + size_of(unfinished(blobs / layer.blob_name()));
  }
  return bytes;
}

Located OllamaStores::open(const Path& manifest, const std::string& origin) const {
  Located model{.preset = {.origin = origin, .hint = {.foreign = ""}}};
  Preset& preset = model.preset;
  for (const Layer& layer : load_manifest(manifest)) {
    const Path blob = find_blob(layer);
    if (blob.empty()) throw Error("{}: its {} layer is missing; pull it again", origin, layer.kind);
    const auto json = [&] { return Json::parse(read_text(blob), std::format("{}: its {} layer", origin, layer.kind)); };
    if (layer.kind == "model") model.path = blob;
    if (layer.kind == "config") preset.hint.family = json()["renderer"].text("");
    if (layer.kind == "template") preset.hint.foreign = read_text(blob);
    if (layer.kind == "system") preset.preamble.system = read_text(blob);
    if (layer.kind == "params") read_parameters(json(), preset);
    if (layer.kind == "messages") read_examples(json(), preset.preamble);
  }
  return model;
}

Path OllamaStores::place(std::string_view tree, const OllamaName& name) const {
  std::string host = name.host;
  std::ranges::replace(host, ':', '+');
  const Path folder = ours_ / tree / host / name.space / name.model;
  fs::create_directories(folder);
  return folder / name.tag;
}

// Hashed, since a name can be longer than a file's.
Path OllamaStores::lock_path(const std::string& subject) const {
  fs::create_directories(ours_ / "locks");
  return ours_ / "locks" / sha1_of(lower_case(subject));
}

Path OllamaStores::add(Client& client, const OllamaName& name, const std::string& manifest_text) const {
  const std::string shown = name.text();
  const FileLock name_held = lock(lock_path(shown), shown);
  Path pending;
  {
    const FileLock held(lock_path(all_manifests), [] {});
    pending = place("pending", name);
    write_file(pending, manifest_text);
    fs::create_directories(ours_ / "blobs");
  }
  for (const Layer& layer : parse_manifest(manifest_text, shown)) {
    if (!find_blob(layer).empty()) continue;
    const FileLock held = lock(lock_path(layer.blob_name()), shown);
    if (!find_blob(layer).empty()) continue;
    const RemoteFile file{std::format("v2/{}/{}/blobs/sha256:{}", name.space, name.model, layer.digest), layer.size,
                          layer.digest};
    download(client, file, ours_ / "blobs" / layer.blob_name(),
             layer.kind == "model" ? shown : std::format("{} ({})", shown, layer.kind));
  }
  const FileLock held(lock_path(all_manifests), [] {});
  Path path = place("manifests", name);
  fs::rename(pending, path);
  drop_manifests(name, path);
  sweep();  // of the tag's earlier blobs
  return path;
}

// One name may have several, in different letter cases.
void OllamaStores::drop_manifests(const OllamaName& name, const Path& spared) const {
  for (const OllamaEntry& entry : entries()) {
    std::error_code absent;
    if (entry.is_ours && entry.name == name && !fs::equivalent(entry.path, spared, absent)) fs::remove(entry.path);
  }
  remove_empty_folders(ours_ / "manifests");
  remove_empty_folders(ours_ / "pending");
}

uint64_t OllamaStores::sweep() const {
  std::set<Path> used;
  for (const OllamaEntry& entry : entries()) {
    if (!entry.is_ours) continue;
    try {
      for (const Layer& layer : load_manifest(entry.path)) {
        used.insert({layer.blob_name(), unfinished(layer.blob_name())});
      }
    } catch (const Error&) {
      log("{0}: its manifest is damaged, so no blob is deleted; pull it again, or `ochre rm {0}`", entry.name.text());
      return 0;
    }
  }
  uint64_t freed = 0;
  for (const Path& blob : entries_of(ours_ / "blobs")) {
    if (!is_blob_name(blob.filename().string()) || used.contains(blob.filename())) continue;
    freed += size_of(blob);
    fs::remove(blob);
  }
  return freed;
}

std::optional<uint64_t> OllamaStores::remove(const OllamaName& name) const {
  const auto is_it = [&](const OllamaEntry& entry) { return entry.is_ours && entry.name == name; };
  if (std::ranges::none_of(entries(), is_it)) return std::nullopt;
  const FileLock name_held = lock(lock_path(name.text()), name.text());
  const FileLock held(lock_path(all_manifests), [] {});
  drop_manifests(name, {});
  return sweep();
}

}  // namespace ochre::hub
