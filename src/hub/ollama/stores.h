#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "hub/client.h"
#include "hub/located.h"
#include "hub/ollama/manifest.h"
#include "hub/ollama/name.h"

namespace ochre::hub {

// A manifest on this machine.
struct OllamaEntry {
  OllamaName name;
  Path path;
  bool is_ours = false;
  bool is_pending = false;  // its download has not ended
};

// Our store of Ollama's models, and Ollama's own stores, which are only ever read. All have one layout, and a manifest
// in any may use the blobs of any:
//
//   manifests/HOST/NAMESPACE/MODEL/TAG
//   blobs/sha256-DIGEST
//
// Ours spells a host's colon as a plus sign, and also has:
//
//   pending/HOST/NAMESPACE/MODEL/TAG   a manifest whose blobs are on their way, which keeps them from being swept
//   blobs/sha256-DIGEST.incomplete
//   locks/                             for a name, a blob, and the set of manifests; a name's is taken first
class OllamaStores {
 public:
  OllamaStores();

  const Path& folder() const { return ours_; }
  // The newest first.
  std::vector<OllamaEntry> entries() const;
  // The newest manifest of that name whose blobs are all here.
  std::optional<OllamaEntry> find(const OllamaName& name) const;
  // Empty if no store has it whole.
  Path find_blob(const Layer& layer) const;
  // Of the blobs that are in the same store as the manifest, finished or not.
  uint64_t stored_bytes(const OllamaEntry& entry) const;
  Located open(const Path& manifest, const std::string& origin) const;

  // Downloads the blobs that no store has, and then gives the manifest its name. Returns its path.
  Path add(Client& client, const OllamaName& name, const std::string& manifest_text) const;
  // Removes our manifests of that name, and the blobs of ours that no other manifest of ours uses. Returns the bytes
  // freed, or nothing if we have no such manifest.
  std::optional<uint64_t> remove(const OllamaName& name) const;

 private:
  Path place(std::string_view tree, const OllamaName& name) const;
  Path lock_path(const std::string& subject) const;
  void drop_manifests(const OllamaName& name, const Path& spared) const;
  uint64_t sweep() const;

  Path ours_;
  std::vector<Path> theirs_;
};

Manifest load_manifest(const Path& path);

}  // namespace ochre::hub
