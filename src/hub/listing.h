#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "hub/client.h"

namespace ochre::hub {

struct RemoteFile {
  std::string address;  // below the endpoint
  uint64_t size = 0;
  std::string digest;  // in hex: SHA-256 for a large file, else Git's blob SHA-1. Empty if the listing hides it.
};

// The main branch of a repository. The commit, digests and paths have been checked, so they can name cache files.
struct Listing {
  std::string commit;
  std::map<std::string, RemoteFile> files;
};

Listing list_repository(Client& client, const std::string& repository);

// The file's digest, from the listing or else from the headers of the file itself.
std::string find_digest(Client& client, const RemoteFile& file);

// In lower case.
bool is_hex(std::string_view text, size_t digits);
bool is_commit(std::string_view text);

}  // namespace ochre::hub
