#pragma once

#include <string>
#include <vector>

#include "base/error.h"

namespace ochre {

// A library that is absent, does not load, or is too old.
class MissingLibrary : public Error {
 public:
  using Error::Error;
};

// A shared library that is never closed: GPU runtimes keep threads of their own.
class SharedLibrary {
 public:
  // Opens the first of `names` that loads. `missing` starts the Error if none does.
  SharedLibrary(const std::vector<std::string>& names, const std::string& missing);

  // Where the loader found it.
  const std::string& name() const { return name_; }

  template <class Function>
  void bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(find(symbol));
  }

 private:
  void* find(const char* symbol) const;

  void* handle_ = nullptr;
  std::string name_;
};

}  // namespace ochre
