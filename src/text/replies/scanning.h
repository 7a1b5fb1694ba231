#pragma once

#include <algorithm>
#include <format>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "text/replies/syntax.h"

// Ways to read a text that is still arriving. None decides anything that later bytes could change.
namespace ochre {

struct ArrivingText {
  std::string text;
  size_t at = 0;  // what lies before has been read
  bool ended = false;

  std::string_view rest() const { return std::string_view(text).substr(at); }
  std::string_view since(size_t start) const { return std::string_view(text).substr(start, at - start); }

  // Reads up to the first of the markers, or up to what may become one. Empty markers are ignored.
  struct Stretch {
    std::string_view text, marker;  // the marker is not read, and is empty if none was found
  };
  Stretch read_until(std::initializer_list<std::string_view> markers) {
    const size_t start = at;
    for (; at < text.size(); ++at) {
      for (const std::string_view marker : markers) {
        if (marker.empty() || marker[0] != text[at]) continue;
        if (rest().starts_with(marker)) return {since(start), marker};
        if (!ended && marker.starts_with(rest())) return {since(start), {}};
      }
    }
    return {since(start), {}};
  }
};

// Looks ahead for a short frame, such as the head of a call. If it is `starved` afterwards, what it found means
// nothing, and is sought again when there is more text. The window bounds the cost of that.
class Lookahead {
 public:
  static constexpr size_t window_bytes = 512;

  explicit Lookahead(ArrivingText& input) : input_(input), text_(input.rest().substr(0, window_bytes)) {}

  bool starved() const { return ran_out() && !input_.ended; }
  bool cut_short() const { return ran_out() && input_.ended; }
  size_t taken() const { return at_; }
  void commit() { input_.at += at_; }  // once, after the last look

  // Zero at the end.
  char peek() {
    met_end_ |= at_ == text_.size();
    return at_ < text_.size() ? text_[at_] : '\0';
  }

  bool sees(std::string_view literal) {
    const std::string_view rest = text_.substr(at_);
    met_end_ |= rest.size() < literal.size() && literal.starts_with(rest);
    return rest.starts_with(literal);
  }

  bool take(std::string_view literal) {
    if (!sees(literal)) return false;
    at_ += literal.size();
    return true;
  }

  void skip_space() {
    while (white_space.find(peek()) != std::string_view::npos) ++at_;
  }

  // All the words of `pattern` or nothing, with any white space before each.
  bool take_words(std::string_view pattern) {
    const size_t start = at_;
    while (!(pattern = trim_start(pattern)).empty()) {
      skip_space();
      if (take(pop_word(pattern))) continue;
      at_ = start;
      return false;
    }
    return true;
  }

  // Those words of `pattern` that are there.
  void skip_words(std::string_view pattern) {
    while (!(pattern = trim_start(pattern)).empty()) take_words(pop_word(pattern));
  }

  std::string_view take_name() {
    const size_t start = at_;
    while (is_name_byte(peek())) ++at_;
    return text_.substr(start, at_ - start);
  }

  // The text before `marker`, which is not taken.
  std::optional<std::string_view> take_until(std::string_view marker) {
    const size_t end = text_.find(marker, at_);
    met_end_ |= end == std::string_view::npos;
    if (end == std::string_view::npos) return std::nullopt;
    const size_t start = std::exchange(at_, end);
    return text_.substr(start, end - start);
  }

 private:
  bool ran_out() const { return met_end_ && text_.size() < window_bytes; }

  static std::string_view pop_word(std::string_view& pattern) {
    const std::string_view word = pattern.substr(0, pattern.find_first_of(white_space));
    pattern.remove_prefix(word.size());
    return word;
  }

  ArrivingText& input_;
  std::string_view text_;
  size_t at_ = 0;
  bool met_end_ = false;
};

// As it stands within a JSON string. Works on any cut of the text, unlike a JSON library.
inline std::string json_escaped(std::string_view text) {
  constexpr std::string_view special = "\"\\\n\r\t", letters = "\"\\nrt";
  std::string out;
  for (const char byte : text) {
    if (const size_t index = special.find(byte); index != std::string_view::npos) {
      out += {'\\', letters[index]};
    } else if (static_cast<uint8_t>(byte) < ' ') {
      out += std::format("\\u{:04x}", static_cast<int>(byte));
    } else {
      out += byte;
    }
  }
  return out;
}

// Templates print Python's constants, so models do too.
constexpr std::string_view translate_python_constant(std::string_view text) {
  return text == "True" ? "true" : text == "False" ? "false" : text == "None" ? "null" : text;
}

// Finds the end of one JSON value, and mends two slips of models: a raw line break within a string, and brackets that
// are still open at the call's closing marker.
class JsonScanner {
 public:
  bool done() const { return done_; }

  std::string read(ArrivingText& input) {
    std::string out;
    for (; input.at < input.text.size() && !done_; ++input.at) {
      const char byte = input.text[input.at];
      if (in_string_) {
        read_in_string(byte, out);
        continue;
      }
      const std::string_view enders = closers_.empty() ? "<`,]} \t\r\n" : "<`";
      if (enders.find(byte) != std::string_view::npos) {
        done_ = true;
        return out.append(closers_.rbegin(), closers_.rend());
      }
      out += byte;
      in_string_ = byte == '"';
      if (byte == '{' || byte == '[') closers_ += byte == '{' ? '}' : ']';
      if (byte == '}' || byte == ']') {
        closers_.pop_back();
        done_ = closers_.empty();
      }
    }
    return out;
  }

 private:
  void read_in_string(char byte, std::string& out) {
    if (static_cast<uint8_t>(byte) < ' ') {
      out += json_escaped({&byte, 1}).substr(escaped_ ? 1 : 0);
    } else {
      out += byte;
    }
    in_string_ = escaped_ || byte != '"';
    escaped_ = !escaped_ && byte == '\\';
    done_ = !in_string_ && closers_.empty();
  }

  std::string closers_;
  bool in_string_ = false, escaped_ = false, done_ = false;
};

}  // namespace ochre
