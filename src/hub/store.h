#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "hub/client.h"
#include "hub/listing.h"

namespace ochre::hub {

// One repository's folder in the Hugging Face cache, shared with the Python client and llama.cpp:
//
//   models--OWNER--NAME/refs/main                       the commit
//                       blobs/DIGEST
//                       snapshots/COMMIT/PATH           a relative link to a blob
//                       ochre/v1/COMMIT/NAME-TYPE.gguf  our conversions
//                       ochre/v1/receipts/HASH          for each file above that we wrote, its time of writing and size
//                       ochre/v1/inputs/COMMIT          the fingerprint of what a conversion of that commit reads
//   .locks/models--OWNER--NAME/DIGEST.lock
class Store {
 public:
  Store(const Path& cache, const std::string& repository);

  const Path& folder() const { return folder_; }
  Path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  Path conversion(const std::string& commit, std::string_view type) const;

  // What refs/main holds, or nothing.
  std::string main_commit() const;
  void set_main_commit(const std::string& commit) const;
  // The main commit, then those with its fingerprint, then the others, newest first.
  std::vector<std::string> commits() const;
  // The complete files of a snapshot, sorted.
  std::vector<std::string> paths(const std::string& commit) const;

  // Puts a file into a snapshot, downloading it unless its blob is there. For `stops_unless_model` and the result, see
  // `download`.
  bool fetch(Client& client, const std::string& commit, const std::string& path, RemoteFile file,
             bool stops_unless_model = false) const;
  bool has_blob(const RemoteFile& file) const;

  void set_fingerprint(const std::string& commit, const std::string& fingerprint) const;
  // The conversion of this commit, or of another with the same fingerprint.
  std::optional<Path> find_conversion(const std::string& commit, std::string_view type) const;
  // Converts a snapshot, unless `find_conversion` finds a result.
  Path convert(const std::string& commit, std::string_view type) const;

  // Every file of the snapshots, the blobs and the conversions.
  std::vector<Path> files() const;
  // Behind those files, with each blob counted once; and the part of that which we downloaded or converted.
  static uint64_t bytes_of(std::span<const Path> files);
  uint64_t our_bytes(std::span<const Path> files) const;
  // Deletes those of the files that are ours, and the blobs of ours that no link then leads to. Returns the bytes
  // freed, or nothing if none was ours.
  std::optional<uint64_t> remove(std::span<const Path> files) const;

 private:
  Path receipt(const Path& path) const;
  void write_receipt(const Path& path) const;
  bool is_ours(const Path& path) const;
  // The TYPE of a path that is named like a conversion or like its temporary file; otherwise empty.
  std::string parse_conversion_type(const Path& path) const;
  bool is_conversion_without_receipt(const Path& path) const;
  // Empty if none is recorded.
  std::string read_fingerprint(const std::string& commit) const;
  // Computes and records it if necessary. Empty if the snapshot is incomplete.
  std::string get_fingerprint(const std::string& commit) const;
  std::string get_model_name() const;
  // Waits for whoever writes it. Nothing if it is not ours.
  std::optional<uint64_t> remove_file(const Path& path) const;
  Path lock_path(const std::string& name) const;
  Path get_lock_directory() const { return folder_.parent_path() / ".locks" / folder_.filename(); }

  Path folder_;
};

}  // namespace ochre::hub
