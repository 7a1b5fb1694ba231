#pragma once

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>

#include "backends/gpu/backend.h"

namespace ochre::test {

constexpr const char* double_library = OCHRE_DOUBLES "/libhip_double.so";

inline bool has_double(const std::string& chip, gpu::Route route) {
  return std::filesystem::exists(OCHRE_DOUBLES "/libkernels_" + chip + "_" + gpu::route_name(route) + ".so");
}

// Sets an environment variable for its own life.
class Variable {
 public:
  Variable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) before_ = old;
    setenv(name, value.c_str(), 1);
  }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

}  // namespace ochre::test
