#include "base/pages.h"

#include <windows.h>

#include "base/error.h"
#include "base/log.h"

namespace ochre {

// Windows counts every page against the size of memory and the paging file, touched or not.
Pages::Pages(uint64_t bytes, std::string_view purpose) : size_(bytes) {
  if (bytes == 0) return;
  start_ = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (start_ == nullptr) {
    throw Error(
        "cannot reserve {} of memory for {}; choose a smaller model, context (-c) or batch (-ub), or enlarge the "
        "paging file",
        byte_count(bytes), purpose);
  }
}

Pages::~Pages() {
  if (start_ != nullptr) VirtualFree(start_, 0, MEM_RELEASE);
}

}  // namespace ochre
