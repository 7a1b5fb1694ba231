#pragma once

#include <format>
#include <stdexcept>
#include <utility>

namespace ochre {

// A fault in the input or the machine. The message is for the user: it names the cause and, if there is one, the cure.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(std::format_string<Args...> text, Args&&... args)
      : std::runtime_error(std::format(text, std::forward<Args>(args)...)) {}
};

}  // namespace ochre
