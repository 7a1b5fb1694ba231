#include "base/shared_library.h"

#include "base/os.h"

namespace ochre {

SharedLibrary::SharedLibrary(const std::vector<std::string>& names, const std::string& missing) {
  std::string causes;
  for (const std::string& name : names) {
    const os::Library library = os::open_library(name);
    if (library.handle != nullptr) {
      handle_ = library.handle;
      name_ = library.text;
      return;
    }
    // That a candidate is absent says little; that one is present but lacks a library of its own says much.
    if (causes.empty() || !library.is_absent) causes = library.text;
  }
  throw MissingLibrary("{} ({})", missing, causes);
}

void* SharedLibrary::find(const char* symbol) const {
  void* address = os::find_symbol(handle_, symbol);
  if (address == nullptr) throw MissingLibrary("{} lacks {}, so it is too old", name_, symbol);
  return address;
}

}  // namespace ochre
