#include "support/files.h"

#include <cstdlib>
#include <string>

#include "base/error.h"

namespace ochre::test {

TemporaryFolder::TemporaryFolder() {
  std::string pattern = (std::filesystem::temp_directory_path() / "ochre-test-XXXXXX").string();
  if (mkdtemp(pattern.data()) == nullptr) throw Error("cannot create {}", pattern);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

::testing::AssertionResult fails_with(std::string_view words, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(words) != std::string_view::npos) return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << "expected '" << words << "' in: " << error.what();
  }
  return ::testing::AssertionFailure() << "no error; expected '" << words << "'";
}

}  // namespace ochre::test
