#include "hub/store.h"

#include <algorithm>
#include <chrono>
#include <regex>
#include <set>

#include "gguf/header.h"
#include "hub/checksum.h"
#include "hub/conversion_inputs.h"
#include "hub/convert.h"
#include "hub/download.h"
#include "hub/folders.h"

namespace ochre::hub {
namespace {

namespace fs = std::filesystem;

// Raise the number when `convert` changes what it writes, so that earlier results are not reused.
constexpr std::string_view conversions = "ochre/v1";

// A file that another program has written since has another stamp. An unfinished one changes as it grows.
std::string stamp_of(const Path& path) {
  std::error_code missing;
  const auto time = std::chrono::floor<std::chrono::seconds>(fs::last_write_time(path, missing));
  return path.extension() == ".incomplete" || fs::is_symlink(path) ? "-"
                                                                   : std::to_string(time.time_since_epoch().count());
}

// Adds what tells apart two files of one second, or two links. Receipts of earlier releases hold the stamp alone.
std::string get_detailed_stamp(const Path& path) {
  if (path.extension() == ".incomplete") return stamp_of(path);
  return stamp_of(path) + ' ' +
         (fs::is_symlink(path) ? fs::read_symlink(path).filename().string() : std::to_string(size_of(path)));
}

// Where the bytes lie: a link's blob, or the file itself.
Path content_of(const Path& path) {
  return fs::is_symlink(path) ? (path.parent_path() / fs::read_symlink(path)).lexically_normal() : path;
}

std::set<Path> contents_of(std::span<const Path> files) {
  std::set<Path> contents;
  for (const Path& file : files) contents.insert(content_of(file));
  return contents;
}

}  // namespace

Store::Store(const Path& cache, const std::string& repository) {
  const std::string name = "models--" + std::string(repository).replace(repository.find('/'), 1, "--");
  folder_ = (cache / name).lexically_normal();
  if (fs::exists(folder_)) return;
  for (const Path& entry : entries_of(cache)) {  // the hub ignores letter case
    if (lower_case(entry.filename().string()) == lower_case(name)) folder_ = entry.lexically_normal();
  }
}

std::string Store::get_model_name() const {
  const std::string name = folder_.filename().string();
  return name.substr(name.rfind("--") + 2);
}

Path Store::conversion(const std::string& commit, std::string_view type) const {
  return folder_ / conversions / commit / std::format("{}-{}.gguf", get_model_name(), type);
}

std::string Store::main_commit() const {
  const std::string commit = fs::exists(folder_ / "refs/main") ? trimmed(read_text(folder_ / "refs/main")) : "";
  return is_commit(commit) ? commit : "";
}

void Store::set_main_commit(const std::string& commit) const {
  if (main_commit() == commit) return;
  fs::create_directories(folder_ / "refs");
  write_file(folder_ / "refs/main", commit);
  write_receipt(folder_ / "refs/main");
}

std::vector<std::string> Store::commits() const {
  const std::string main = main_commit();
  const std::string main_fingerprint = read_fingerprint(main);
  std::vector<std::tuple<bool, bool, fs::file_time_type, std::string>> dated;
  for (const Path& parent : {folder_ / "snapshots", folder_ / conversions}) {
    for (const Path& entry : entries_of(parent)) {
      const std::string commit = entry.filename().string();
      if (!is_commit(commit)) continue;
      const bool has_main_inputs = !main_fingerprint.empty() && read_fingerprint(commit) == main_fingerprint;
      dated.emplace_back(commit == main, has_main_inputs, fs::last_write_time(entry), commit);
    }
  }
  std::ranges::sort(dated, std::greater{});
  std::vector<std::string> result;
  for (const auto& [is_main, has_main_inputs, time, commit] : dated) {
    if (std::ranges::find(result, commit) == result.end()) result.push_back(commit);
  }
  return result;
}

std::vector<std::string> Store::paths(const std::string& commit) const {
  std::vector<std::string> result;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(snapshot(commit), ignored)) {
    if (entry.is_regular_file(ignored))
      result.push_back(entry.path().lexically_relative(snapshot(commit)).generic_string());
  }
  std::ranges::sort(result);
  return result;
}

Path Store::lock_path(const std::string& name) const {
  fs::create_directories(get_lock_directory());
  return get_lock_directory() / (name + ".lock");
}

bool Store::has_blob(const RemoteFile& file) const {
  return has_size(folder_ / "blobs" / file.digest, file.size);
}

bool Store::fetch(Client& client, const std::string& commit, const std::string& path, RemoteFile file,
                  bool stops_unless_model) const {
  const Path link = snapshot(commit) / path;
  if (has_size(link, file.size)) return true;
  file.digest = find_digest(client, file);
  const FileLock held = lock(lock_path(file.digest), path);
  if (has_size(link, file.size)) return true;

  const Path blob = folder_ / "blobs" / file.digest;
  fs::create_directories(blob.parent_path());
  if (!has_blob(file)) {
    if (!fs::exists(unfinished(blob))) write_receipt(unfinished(blob));
    try {
      if (!download(client, file, blob, path, stops_unless_model)) return false;
    } catch (const Error&) {
      if (!fs::exists(unfinished(blob))) fs::remove(receipt(unfinished(blob)));
      throw;
    }
    write_receipt(blob);
    fs::remove(receipt(unfinished(blob)));
  }
  const bool is_our_blob = is_ours(blob);
  fs::create_directories(link.parent_path());
  fs::remove(link);
  std::error_code no_links;
  fs::create_symlink(blob.lexically_relative(link.parent_path()), link, no_links);
  if (no_links) fs::rename(blob, link);  // as the Python client does on exFAT and the like
  if (!no_links || is_our_blob) write_receipt(link);
  return true;
}

std::string Store::read_fingerprint(const std::string& commit) const {
  const Path path = folder_ / conversions / "inputs" / commit;
  return fs::is_regular_file(path) ? read_file(path) : "";
}

void Store::set_fingerprint(const std::string& commit, const std::string& fingerprint) const {
  if (read_fingerprint(commit) == fingerprint) return;
  fs::create_directories(folder_ / conversions / "inputs");
  write_file(folder_ / conversions / "inputs" / commit, fingerprint);
}

std::string Store::get_fingerprint(const std::string& commit) const {
  std::string fingerprint = read_fingerprint(commit);
  try {
    if (fingerprint.empty()) fingerprint = compute_snapshot_fingerprint(snapshot(commit));
    set_fingerprint(commit, fingerprint);
  } catch (const std::runtime_error&) {
    return fingerprint;  // empty for a damaged snapshot; a read-only cache only lacks the record
  }
  return fingerprint;
}

std::optional<Path> Store::find_conversion(const std::string& commit, std::string_view type) const {
  if (fs::exists(conversion(commit, type))) return conversion(commit, type);
  for (const std::string& other_commit : commits()) {
    if (!fs::exists(conversion(other_commit, type))) continue;
    const std::string fingerprint = get_fingerprint(commit);
    if (!fingerprint.empty() && fingerprint == get_fingerprint(other_commit)) return conversion(other_commit, type);
  }
  return std::nullopt;
}

Path Store::convert(const std::string& commit, std::string_view type) const {
  if (const std::optional<Path> existing = find_conversion(commit, type)) return *existing;
  Path output = conversion(commit, type);
  const FileLock held = lock(lock_path(std::format("{}-{}", commit, type)), output.filename().string());
  if (fs::exists(output)) return output;
  fs::create_directories(output.parent_path());
  hub::convert(snapshot(commit), output, type);
  write_receipt(output);
  return output;
}

Path Store::receipt(const Path& path) const {
  return folder_ / conversions / "receipts" / sha1_of(path.lexically_relative(folder_).generic_string());
}

void Store::write_receipt(const Path& path) const {
  fs::create_directories(receipt(path).parent_path());
  write_file(receipt(path), get_detailed_stamp(path));
}

std::string Store::parse_conversion_type(const Path& path) const {
  static const std::regex suffix(R"((\w+)\.gguf(\.\d+-\d+\.partial)?)");
  const Path directory = path.parent_path();
  const std::string name = path.filename().string(), prefix = get_model_name() + '-';
  std::smatch match;
  const bool matches = directory.parent_path() == folder_ / conversions && is_commit(directory.filename().string()) &&
                       name.starts_with(prefix) &&
                       std::regex_match(name.begin() + prefix.size(), name.end(), match, suffix);
  const Format* format = matches ? writable_format(match.str(1)) : nullptr;
  return format != nullptr && format->name == match.str(1) ? match.str(1) : "";
}

// Earlier releases wrote no receipt for a conversion, nor does a killed process. Both leave the lock file of that
// commit and type, unless the cache has been copied without its lock files.
bool Store::is_conversion_without_receipt(const Path& path) const {
  const std::string type = parse_conversion_type(path), commit = path.parent_path().filename().string();
  if (type.empty() || fs::is_symlink(path)) return false;
  const auto is_lock_of_commit = [&](const Path& lock_file) {
    return lock_file.filename().string().starts_with(commit + '-');
  };
  if (!fs::exists(get_lock_directory() / std::format("{}-{}.lock", commit, type)) &&
      std::ranges::any_of(entries_of(get_lock_directory()), is_lock_of_commit)) {
    return false;
  }
  try {
    return path.extension() == ".partial" ||
           gguf::read_header_summary(path).metadata.text("general.name", "") == get_model_name();
  } catch (const Error&) {
    return false;
  }
}

bool Store::is_ours(const Path& path) const {
  if (!fs::exists(receipt(path))) return is_conversion_without_receipt(path);
  const std::string stamp = read_file(receipt(path));
  return stamp == get_detailed_stamp(path) || stamp == stamp_of(path);
}

std::vector<Path> Store::files() const {
  std::vector<Path> all = files_under(folder_ / conversions);
  std::erase_if(all, [&](const Path& path) { return parse_conversion_type(path).empty(); });
  for (const char* tree : {"snapshots", "blobs"})
    std::ranges::move(files_under(folder_ / tree), std::back_inserter(all));
  return all;
}

uint64_t Store::bytes_of(std::span<const Path> files) {
  uint64_t bytes = 0;
  for (const Path& content : contents_of(files)) bytes += size_of(content);
  return bytes;
}

uint64_t Store::our_bytes(std::span<const Path> files) const {
  uint64_t bytes = 0;
  for (const Path& content : contents_of(files)) bytes += is_ours(content) ? size_of(content) : 0;
  return bytes;
}

std::optional<uint64_t> Store::remove_file(const Path& path) const {
  if (!is_ours(path)) return std::nullopt;
  const std::string name = path.filename().string();
  const std::string type = parse_conversion_type(path);
  const std::string guarded = type.empty() ? content_of(path).stem().string()
                                           : std::format("{}-{}", path.parent_path().filename().string(), type);
  const FileLock held = lock(lock_path(guarded), name);
  const uint64_t bytes = fs::is_symlink(path) ? 0 : size_of(path);
  fs::remove(path);
  fs::remove(receipt(path));
  return bytes;
}

std::optional<uint64_t> Store::remove(std::span<const Path> files) const {
  std::optional<uint64_t> freed;
  const auto drop = [&](const Path& path) {
    if (const auto bytes = remove_file(path)) freed = freed.value_or(0) + *bytes;
  };
  const auto is_blob = [&](const Path& path) { return path.parent_path() == folder_ / "blobs"; };
  const std::set<Path> contents = contents_of(files);
  for (const Path& file : files) {
    if (!is_blob(file)) drop(file);
  }
  const std::set<Path> linked = contents_of(files_under(folder_ / "snapshots"));
  for (const Path& content : contents) {
    if (is_blob(content) && !linked.contains(content)) drop(content);
  }
  if (!freed) return freed;
  if (files_under(snapshot(main_commit())).empty()) remove_file(folder_ / "refs/main");
  if (this->files().empty()) {
    for (const char* records : {"receipts", "inputs"}) {
      for (const Path& record : entries_of(folder_ / conversions / records)) {
        if (is_hex(record.filename().string(), 40)) fs::remove(record);
      }
    }
  }
  remove_empty_folders(folder_);
  return freed;
}

}  // namespace ochre::hub
