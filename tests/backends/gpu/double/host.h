#pragma once

#include <string>

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace ochre::test {

// `stem` is a library's path less its suffix. Null if it or the symbol is missing.
inline const void* find_in_library(const std::string& stem, const char* symbol) {
#ifdef _WIN32
  HMODULE library = LoadLibraryA((stem + ".dll").c_str());
  return library != nullptr ? reinterpret_cast<const void*>(GetProcAddress(library, symbol)) : nullptr;
#else
  void* library = dlopen((stem + ".so").c_str(), RTLD_LAZY);
  return library != nullptr ? dlsym(library, symbol) : nullptr;
#endif
}

}  // namespace ochre::test
