#pragma once

#include <string>

#include "base/file.h"
#include "hub/client.h"
#include "hub/listing.h"

namespace ochre::hub {

// Downloads into `blob`.incomplete, going on from what is there, and renames it once it matches the file's digest.
// An interrupted part is kept for the next try; a wrong one is removed. The caller holds the blob's lock.
// With `stops_unless_model`, returns false as soon as the GGUF header shows another kind of file. The part is kept, so
// that the next call needs no request.
bool download(Client& client, const RemoteFile& file, const Path& blob, const std::string& name,
              bool stops_unless_model = false);
Path unfinished(Path blob);

}  // namespace ochre::hub
