#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/budget.h"

namespace ochre::jinja {

// Bytes, each of which remembers whether it came from marked input. Every operation on strings carries the marks along,
// so a template sees its input unchanged, and the caller still learns which bytes of the output were the user's.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, bool marked = false) { append(bytes, marked); }

  std::string_view view() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  bool marked(size_t at) const { return at < marks_.size() && marks_[at] != 0; }

  void append(std::string_view bytes, bool marked = false);
  void append(const Text& other) { append(other, 0, other.size()); }
  void append(const Text& other, size_t begin, size_t end);
  Text part(size_t begin, size_t end) const;

 private:
  void make_room(size_t bytes);

  std::string bytes_;
  std::string marks_;  // one for each byte up to the last marked one, or further
  Held held_;
};

inline constexpr size_t nowhere = std::string_view::npos;

size_t find(std::string_view text, std::string_view needle, size_t from = 0);
size_t find_last(std::string_view text, std::string_view needle);
size_t count_characters(std::string_view text);

// As Python's methods of the same names. A null `characters` or `separator` means white space, a negative limit none.
enum class Side { left, right, both };
Text strip(const Text& text, const Text* characters, Side side);
std::vector<Text> split(const Text& text, const Text* separator, int64_t limit, Side from);
std::vector<Text> split_lines(const Text& text, bool keep_ends);
Text replace(const Text& text, const Text& old, const Text& fresh, int64_t limit);

// `title` starts a word after anything but a letter, as the method does; `title_words` after a space, a hyphen or an
// opening bracket, as the filter does.
enum class Case { upper, lower, capitalize, title, title_words };
Text change_case(const Text& text, Case to);

}  // namespace ochre::jinja
