#include "hub/inventory.h"

#include <algorithm>
#include <map>
#include <set>

#include "hub/choice.h"
#include "hub/folders.h"
#include "hub/gguf_kind.h"
#include "hub/ollama/stores.h"
#include "hub/pull.h"
#include "hub/settings.h"
#include "hub/store.h"

namespace ochre::hub {
namespace {

// Each GGUF of a repository, with its parts in every commit.
struct CachedModel {
  Stored stored;
  std::vector<Path> files;
};

std::string quant_of(const std::string& path) {
  const std::string stem = model_stem(path);
  return stem.substr(stem.find_last_of("-./") + 1);
}

bool is_selected_by(const std::string& tag, const std::string& path, std::span<const std::string> model_paths) {
  const std::vector<std::string> parts = choose_gguf(model_paths, tag, "", [](const std::string&) { return true; });
  return !parts.empty() && parts[0] == path;
}

// The shortest :TAG that selects `path` and that no other of `model_paths` has, in any letter case.
std::string choose_tag(const std::string& path, std::span<const std::string> model_paths) {
  for (const auto get_tag : {quant_of, model_stem}) {
    const std::string tag = get_tag(path), key = lower_case(tag);
    const auto has_same_tag = [&](const std::string& other_path) { return lower_case(get_tag(other_path)) == key; };
    if (!tag.empty() && key != "latest" && std::ranges::count_if(model_paths, has_same_tag) == 1 &&
        is_selected_by(tag, path, model_paths)) {
      return tag;
    }
  }
  return path;
}

std::vector<CachedModel> models_of(const Store& store, const std::string& repository) {
  std::map<std::string, std::vector<Path>> places;  // the main commit's first
  for (const std::string& commit : store.commits()) {
    for (const std::string& path : store.paths(commit)) places[path].push_back(store.snapshot(commit) / path);
    for (const Path& path : entries_of(store.conversion(commit, "").parent_path())) {
      places[path.filename().string()].push_back(path);
    }
  }
  std::vector<std::string> paths;
  paths.reserve(places.size());
  for (const auto& [path, copies] : places) paths.push_back(path);

  const auto is_model = [&](const std::string& path) { return is_model_gguf(places.at(path)[0]); };
  std::vector<std::string> ggufs = list_ggufs(paths);
  std::erase_if(ggufs, std::not_fn(is_model));
  std::vector<CachedModel> models;
  for (const std::string& gguf : ggufs) {
    CachedModel model{{{repository + ':' + choose_tag(gguf, ggufs)}, places.at(gguf)[0]}};
    if (is_selected_by("", gguf, ggufs)) model.stored.names.push_back(repository);
    for (const std::string& part : list_parts(gguf)) {
      if (!places.contains(part)) model.stored.remark = "some parts are missing";
      if (places.contains(part)) std::ranges::copy(places[part], std::back_inserter(model.files));
    }
    model.stored.bytes = Store::bytes_of(model.files);
    if (store.our_bytes(model.files) > 0) model.stored.owner = Owner::ochre;
    if (!model.stored.remark.empty()) model.stored.path.clear();
    models.push_back(std::move(model));
  }
  return models;
}

void add_repository(const Path& cache, const std::string& repository, std::vector<Stored>& items) {
  const Store store(cache, repository);
  std::vector<Path> files;
  for (CachedModel& model : models_of(store, repository)) {
    items.push_back(std::move(model.stored));
    std::ranges::move(model.files, std::back_inserter(files));
  }
  const uint64_t all = store.our_bytes(store.files()), in_models = store.our_bytes(files);
  if (all <= in_models) return;
  items.push_back({.names = {repository},
                   .bytes = all - in_models,
                   .owner = Owner::ochre,
                   .remark = "safetensors, a GGUF that is not a model, or an unfinished download"});
}

Stored describe(const OllamaStores& stores, const OllamaEntry& entry) {
  Stored item{.names = {entry.name.text()}, .is_ollama = true, .owner = entry.is_ours ? Owner::ochre : Owner::ollama};
  const std::string name = entry.name.shortest();
  if (name != item.names[0]) item.names.push_back(name);
  if (entry.name.tag == "latest") item.names.push_back(name.substr(0, name.rfind(':')));
  try {
    item.bytes = stores.stored_bytes(entry);
    const auto is_missing = [&](const Layer& layer) { return stores.find_blob(layer).empty(); };
    const Manifest manifest = load_manifest(entry.path);
    const Path blob = stores.find_blob(*std::ranges::find(manifest, "model", &Layer::kind));
    if (entry.is_pending || std::ranges::any_of(manifest, is_missing)) {
      item.remark = "an unfinished download";
    } else if (!is_model_gguf(blob)) {
      item.remark = std::format("{}, not a model", describe_kind(classify_gguf(blob)));
    }
  } catch (const Error& error) {
    const std::string_view message = error.what();
    item.remark =
        message.substr(0, message.rfind(';')).substr(std::min(entry.path.string().size() + 2, message.size()));
  }
  if (item.remark.empty()) item.path = entry.path;
  return item;
}

// Several of Ollama's stores may have one name. It stays with the first runnable item, which commands open.
void rename_duplicates(std::span<Stored> ollama_items) {
  std::map<std::string, int> name_counts;
  for (const bool is_runnable : {true, false}) {
    for (Stored& item : ollama_items) {
      if (item.remark.empty() != is_runnable) continue;
      const int count = ++name_counts[lower_case(item.names[0])];
      if (count > 1) item.names = {std::format("{}@{}", item.names[0], count)};
    }
  }
  for (Stored& item : ollama_items) {
    if (!item.remark.empty() || item.names[0].find('@') == std::string::npos) continue;
    item.remark = "superseded by a newer copy";
    item.path.clear();
  }
}

// Removes each alias that is the id of a runnable item, or an alias of an earlier one.
void remove_ambiguous_aliases(std::span<Stored> items) {
  std::set<std::string> used_names;
  for (const Stored& item : items) {
    if (!item.path.empty()) used_names.insert(lower_case(item.names[0]));
  }
  for (Stored& item : items) {
    const auto is_used = [&](const std::string& alias) { return !used_names.insert(lower_case(alias)).second; };
    if (item.path.empty()) item.names.resize(1);
    item.names.erase(std::remove_if(item.names.begin() + 1, item.names.end(), is_used), item.names.end());
  }
}

uint64_t remove_ollama(const OllamaName& name) {
  const OllamaStores stores;
  if (const auto freed = stores.remove(name)) return *freed;
  if (std::ranges::count(stores.entries(), name, &OllamaEntry::name) > 0) {
    throw Error("{}: belongs to Ollama, so ochre leaves it; use `ollama rm {}`", name.text(), name.shortest());
  }
  throw Error("{}: is not on this machine; `ochre list` shows what is", name.text());
}

uint64_t remove_cached(const std::string& name) {
  const auto [repository, quant] = parse_repository(name);
  const Store store(hub_cache(), repository);
  std::vector<Path> files = quant.empty() ? store.files() : std::vector<Path>();
  for (const CachedModel& model : quant.empty() ? std::vector<CachedModel>() : models_of(store, repository)) {
    const std::string &id = model.stored.names[0], requested_id = std::format("{}:{}", repository, quant);
    if (id == requested_id || (files.empty() && lower_case(id) == lower_case(requested_id))) files = model.files;
  }
  if (files.empty()) throw Error("{}: is not on this machine; `ochre list` shows what is", printable(name));
  if (const auto freed = store.remove(files)) return *freed;
  throw Error("{}: was downloaded by another program, so ochre leaves it; it is in {}", printable(name),
              store.folder().string());
}

}  // namespace

std::vector<Stored> list_stored() {
  std::vector<Stored> items;
  const Path cache = hub_cache();
  constexpr std::string_view prefix = "models--";
  for (const Path& folder : entries_of(cache)) {
    std::string name = folder.filename().string();
    const size_t dashes = name.find("--", prefix.size());
    if (!name.starts_with(prefix) || dashes == std::string::npos) continue;
    try {
      add_repository(cache, name.replace(dashes, 2, "/").substr(prefix.size()), items);
    } catch (const std::runtime_error&) {
      continue;  // one that cannot be read must not hide the others
    }
  }
  const OllamaStores stores;
  std::vector<OllamaEntry> entries = stores.entries();
  std::ranges::stable_sort(entries, {}, [](const OllamaEntry& entry) { return lower_case(entry.name.text()); });
  for (const OllamaEntry& entry : entries) items.push_back(describe(stores, entry));
  rename_duplicates(std::span(items).last(entries.size()));
  remove_ambiguous_aliases(items);
  return items;
}

uint64_t remove_stored(const std::string& name) {
  try {
    return names_repository(name) ? remove_cached(name) : remove_ollama(OllamaName::parse(name));
  } catch (const std::filesystem::filesystem_error& error) {
    throw Error("{}: cannot delete: {}; check its permissions, and stop what uses it", error.path1().string(),
                error.code().message());
  }
}

}  // namespace ochre::hub
