#include "hub/pull.h"

#include <algorithm>
#include <cctype>
#include <optional>

#include "base/log.h"
#include "hub/choice.h"
#include "hub/configuration.h"
#include "hub/conversion_inputs.h"
#include "hub/convert.h"
#include "hub/gguf_kind.h"
#include "hub/ollama/name.h"
#include "hub/safetensors.h"
#include "hub/store.h"
#include "hub/tokenizer_files.h"

namespace ochre::hub {
namespace {

struct Wanted {
  std::string repository, quant, file;

  // The format to convert to if no GGUF fits; null if that cannot meet the request.
  const Format* format() const { return file.empty() ? writable_format(quant.empty() ? "Q8_0" : quant) : nullptr; }
};

bool is_name(std::string_view name) {
  const auto allowed = [](unsigned char c) {
    return (c < 0x80 && std::isalnum(c) != 0) || c == '-' || c == '_' || c == '.';
  };
  return !name.empty() && name.size() <= 96 && name[0] != '.' && std::ranges::all_of(name, allowed) &&
         name.find("--") == std::string_view::npos;
}

// A model that needs no download.
struct CachedCopy {
  std::string commit;
  Path gguf;  // empty if it is a conversion, which may have yet to be made
};

std::optional<CachedCopy> find_in_snapshot(const Store& store, const std::string& commit, const Wanted& wanted) {
  const std::vector<std::string> paths = store.paths(commit);
  const auto has_all = [&](const std::vector<std::string>& names) {
    return !names.empty() &&
           std::ranges::all_of(names, [&](const std::string& name) { return std::ranges::binary_search(paths, name); });
  };
  const auto is_model = [&](const std::string& path) { return is_model_gguf(store.snapshot(commit) / path); };
  const std::vector<std::string> parts = choose_gguf(paths, wanted.quant, wanted.file, is_model);
  if (has_all(parts)) return CachedCopy{commit, store.snapshot(commit) / parts[0]};
  const Format* format = wanted.format();
  if (format == nullptr) return std::nullopt;
  if (store.find_conversion(commit, format->name)) return CachedCopy{commit};
  try {
    if (has_all(shard_names(store.snapshot(commit)))) return CachedCopy{commit};
  } catch (const Error& error) {
    log_line(error.what());  // a later commit may have a valid index
  }
  return std::nullopt;
}

std::optional<CachedCopy> find_in_cache(const Store& store, const Wanted& wanted) {
  for (const std::string& commit : store.commits()) {
    if (auto copy = find_in_snapshot(store, commit, wanted)) return copy;
  }
  return std::nullopt;
}

Path open_cached_copy(const Store& store, const CachedCopy& copy, const Wanted& wanted) {
  if (copy.commit != store.main_commit())
    log("{}: using commit {}, which may not be the latest", wanted.repository, copy.commit);
  return copy.gguf.empty() ? store.convert(copy.commit, wanted.format()->name) : copy.gguf;
}

Error nothing_fits(const Wanted& wanted, std::span<const std::string> paths, bool has_safetensors) {
  constexpr size_t most_shown = 30;
  const std::vector<std::string> models = list_ggufs(paths);
  std::string offers;
  for (const std::string& model : std::span(models).first(std::min(models.size(), most_shown))) {
    offers += (offers.empty() ? "choose from " : ", ") + model;
  }
  if (models.size() > most_shown) offers += std::format(" and {} more", models.size() - most_shown);
  if (!models.empty()) offers += " with -hff";
  if (has_safetensors) {
    offers += std::format("{}convert its safetensors by adding :TYPE, one of {}", offers.empty() ? "" : ", or ",
                          writable_format_names());
  }
  if (offers.empty()) offers = "choose a repository with a GGUF or safetensors model";
  const std::string missing = !wanted.file.empty()    ? std::format("file '{}'", wanted.file)
                              : !wanted.quant.empty() ? std::format("GGUF for '{}'", wanted.quant)
                                                      : "model";
  return Error("{}: has no {}; {}", wanted.repository, missing, offers);
}

// Downloads the files of one commit into the store.
class CommitDownloader {
 public:
  CommitDownloader(Client& client, const Store& store, const Wanted& wanted)
      : client_(client),
        store_(store),
        wanted_(wanted),
        listing_(list_repository(client, wanted.repository)),
        snapshot_(store.snapshot(listing_.commit)) {}

  Path download_model() {
    std::vector<std::string> paths;
    paths.reserve(listing_.files.size());
    for (const auto& [path, file] : listing_.files) paths.push_back(path);
    const auto is_model = [&](const std::string& path) { return fetch_if_model(path); };
    if (const auto parts = choose_gguf(paths, wanted_.quant, wanted_.file, is_model); !parts.empty()) {
      fetch_files(parts);
      store_.set_main_commit(listing_.commit);
      return snapshot_ / parts[0];
    }
    const bool has_safetensors =
        is_listed("config.json") && (is_listed(single_weights_name) || is_listed(weights_index_name));
    const Format* format = wanted_.format();
    if (!has_safetensors || format == nullptr) throw nothing_fits(wanted_, paths, has_safetensors);
    if (!std::filesystem::exists(store_.conversion(listing_.commit, format->name)))
      fetch_conversion_inputs(format->name);
    store_.set_main_commit(listing_.commit);
    return store_.convert(listing_.commit, format->name);
  }

 private:
  bool is_listed(std::string_view path) const { return listing_.files.contains(std::string(path)); }

  void require_listed(std::span<const std::string> paths) const {
    for (const std::string& path : paths) {
      if (!is_listed(path))
        throw Error("{}: the part '{}' is missing from it; choose another model", wanted_.repository, printable(path));
    }
  }

  bool fetch_file(const std::string& path, bool stops_unless_model = false) {
    return store_.fetch(client_, listing_.commit, path, listing_.files.at(path), stops_unless_model);
  }

  void fetch_files(std::span<const std::string> paths) {
    require_listed(paths);
    for (const std::string& path : paths) fetch_file(path);
  }

  bool fetch_if_model(const std::string& path) {
    const std::vector<std::string> parts = list_parts(path);
    require_listed(parts);
    if (fetch_file(path, true)) {
      fetch_files(parts);
      if (is_model_gguf(snapshot_ / path)) return true;
    }
    log("{}: skipping {}, which is not a model", wanted_.repository, path);
    return false;
  }

  // Weights are not downloaded if another commit's conversion has the same inputs.
  void fetch_conversion_inputs(std::string_view type) {
    for (const std::string_view name : description_files) {
      if (is_listed(name)) fetch_file(std::string(name));
    }
    const std::vector<std::string> weight_files =
        is_listed(single_weights_name) ? std::vector{std::string(single_weights_name)} : shard_names(snapshot_);
    require_listed(weight_files);
    std::map<std::string, std::string> weight_digests;
    for (const std::string& name : weight_files) {
      RemoteFile& file = listing_.files.at(name);
      weight_digests[name] = file.digest = find_digest(client_, file);
    }
    store_.set_fingerprint(listing_.commit, compute_fingerprint(snapshot_, weight_digests));
    const bool is_converted = store_.find_conversion(listing_.commit, type).has_value();
    if (!is_converted) {
      // An unsupported model is refused here, before gigabytes of it arrive.
      Configuration model = read_configuration(snapshot_);
      describe_tokenizer(snapshot_, model.vocabulary, model.metadata);
    }
    for (const std::string& name : weight_files) {
      if (!is_converted || store_.has_blob(listing_.files.at(name))) fetch_file(name);
    }
  }

  Client& client_;
  const Store& store_;
  const Wanted& wanted_;
  Listing listing_;
  Path snapshot_;
};

Path pull_wanted(const Wanted& wanted, const Settings& settings, bool offline) {
  const Store store(settings.cache, wanted.repository);
  const std::optional<CachedCopy> cached = find_in_cache(store, wanted);
  if (offline) {
    if (cached) return open_cached_copy(store, *cached, wanted);
    throw Error("{}{}{}: is not in {}; download it without --offline or HF_HUB_OFFLINE", wanted.repository,
                wanted.quant.empty() && wanted.file.empty() ? "" : ":",
                wanted.file.empty() ? wanted.quant : wanted.file, settings.cache.string());
  }
  Client client(settings);
  if (cached) client.disable_retries();
  try {
    return CommitDownloader(client, store, wanted).download_model();
  } catch (const RequestFailure& failure) {
    if (!cached) throw;
    log("{}; using the copy in the cache", failure.cause());
    return open_cached_copy(store, *cached, wanted);
  }
}

}  // namespace

Repository parse_repository(std::string_view text) {
  std::string rest = trimmed(text);
  for (const std::string_view prefix : {"https://", "hf://", "huggingface://", "huggingface.co/", "hf.co/"}) {
    if (lower_case(rest).starts_with(prefix)) rest.erase(0, prefix.size());
  }
  if (rest.ends_with('/')) rest.pop_back();
  const size_t colon = rest.find(':');
  Repository repository{rest.substr(0, colon), colon == std::string::npos ? "" : rest.substr(colon + 1)};
  if (lower_case(repository.quant) == "latest") repository.quant.clear();
  const size_t slash = repository.name.find('/');
  if (slash == std::string::npos || !is_name(rest.substr(0, slash)) || !is_name(repository.name.substr(slash + 1))) {
    throw Error("'{}' is not a repository; write OWNER/NAME or OWNER/NAME:QUANT", printable(text));
  }
  return repository;
}

bool names_repository(std::string_view text) {
  std::string name = lower_case(trimmed(text));
  if (name.starts_with("https://")) name.erase(0, 8);
  const bool is_ollamas = name.starts_with(ollama_prefix) || name.starts_with("ollama.com/") ||
                          name.starts_with(std::string(ollama_host) + '/');
  return !is_ollamas && name.find('/') != std::string::npos;
}

Path pull(const PullRequest& request) {
  const auto [name, quant] = parse_repository(request.repository);
  const Wanted wanted{name, quant, request.file};
  const Settings settings = read_settings(request.token);
  try {
    return pull_wanted(wanted, settings, request.offline || settings.offline);
  } catch (const std::filesystem::filesystem_error& error) {
    throw Error("{}: cannot use the cache: {}; free some space or set HF_HOME to another folder",
                error.path1().string(), error.code().message());
  }
}

}  // namespace ochre::hub
