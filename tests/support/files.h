#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <string_view>

#include "base/file.h"

namespace ochre::test {

// A new folder that is removed with this object.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const Path& path() const { return path_; }
  Path operator/(const Path& name) const { return path_ / name; }

 private:
  Path path_;
};

// Succeeds if `action` throws an Error whose message holds `words`.
::testing::AssertionResult fails_with(std::string_view words, const std::function<void()>& action);

}  // namespace ochre::test
