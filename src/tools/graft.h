#pragma once

#include "base/file.h"
#include "weights/format.h"

namespace ochre {

// Writes the target, as one file, with the donor's MTP layer after its last. Throws an Error, before it writes
// anything, if the two do not fit. The layer's matrices are stored in `format`, or as they are if that is null.
void graft_mtp(const Path& target_path, const Path& donor_path, const Path& output, const Format* format);

}  // namespace ochre
