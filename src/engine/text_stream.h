#pragma once

#include <span>
#include <string>
#include <string_view>

namespace ochre {

// Turns a stream of bytes into whole UTF-8 characters. Bytes that can never be part of one become U+FFFD.
class CharacterStream {
 public:
  std::string push(std::string_view bytes);

 private:
  std::string pending_;  // the valid start of one character
};

// Passes a text on up to its first stop string, holding back what may be the start of one.
class StopFinder {
 public:
  explicit StopFinder(std::span<const std::string> stops) : stops_(stops) {}

  // Not to be called once a stop is found.
  std::string push(std::string_view text);
  // Releases what is held back.
  std::string flush();
  // Empty until there is one.
  const std::string& found() const { return found_; }

 private:
  std::span<const std::string> stops_;
  std::string held_;
  std::string found_;
};

}  // namespace ochre
