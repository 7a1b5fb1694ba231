#include "base/pages.h"

#include <sys/mman.h>

#include "base/error.h"
#include "base/log.h"

namespace ochre {

Pages::Pages(uint64_t bytes, std::string_view purpose) : size_(bytes) {
  if (bytes == 0) return;
  start_ = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start_ == MAP_FAILED) {
    throw Error("cannot reserve {} of memory for {}; choose a smaller model, context (-c) or batch (-ub)",
                byte_count(bytes), purpose);
  }
  madvise(start_, bytes, MADV_HUGEPAGE);
}

Pages::~Pages() {
  if (start_ != nullptr) munmap(start_, size_);
}

}  // namespace ochre
