#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "text/jinja/text.h"
#include "text/jinja/unicode.h"

namespace ochre::jinja {
namespace {

using Type = Lexeme::Type;

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

bool is_name_part(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

// No byte-order mark, one kind of line ending, and none at the very end.
std::string normalize(std::string_view source) {
  if (source.starts_with("\xef\xbb\xbf")) source.remove_prefix(3);
  std::string clean;
  for (size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) clean += source[i] == '\r' ? '\n' : source[i];
  }
  if (clean.ends_with('\n')) clean.pop_back();
  return clean;
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : source_(normalize(source)), rest_(source_), line_(line) {}

  std::vector<Lexeme> run() {
    for (line_ = 1; !rest_.empty();) {
      size_t tag = rest_.find('{');
      while (tag != nowhere && !opens_tag(tag)) tag = rest_.find('{', tag + 1);
      data(tag);
      if (tag == nowhere) break;
      if (rest_.starts_with("{#")) {
        comment();
      } else if (names_block(0, "raw")) {
        raw();
      } else {
        code();
      }
    }
    emit(Type::end, "");
    return std::move(lexemes_);
  }

 private:
  char peek(size_t ahead) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }
  bool opens_tag(size_t at) const { return peek(at + 1) == '{' || peek(at + 1) == '%' || peek(at + 1) == '#'; }
  size_t opener_bytes(size_t at) const { return peek(at + 2) == '-' || peek(at + 2) == '+' ? 3 : 2; }
  void emit(Type type, std::string_view text) { lexemes_.push_back({type, std::string(text), line_}); }

  std::string_view take(size_t bytes) {
    const std::string_view taken = rest_.substr(0, bytes);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool accept(std::string_view text) { return rest_.starts_with(text) && !take(text.size()).empty(); }

  bool names_block(size_t at, std::string_view name) const {
    if (peek(at + 1) != '%') return false;
    at += opener_bytes(at);
    at += leading_space(rest_.substr(at));
    return rest_.substr(at).starts_with(name) && !is_name_part(peek(at + name.size()));
  }

  // The text before the tag at `tag`, less the white space that the tag removes.
  void data(size_t tag) {
    std::string_view text = rest_.substr(0, tag);
    if (tag != nowhere && peek(tag + 2) == '-') {
      text.remove_suffix(trailing_space(text));
    } else if (tag != nowhere && peek(tag + 2) != '+' && peek(tag + 1) != '{') {
      const size_t done = source_.size() - rest_.size(), line_start = text.rfind('\n') + 1;
      const bool starts_line = line_start > 0 || done == 0 || source_[done - 1] == '\n';
      if (starts_line && trailing_space(text) >= text.size() - line_start) text = text.substr(0, line_start);
    }
    if (!text.empty()) emit(Type::data, text);
    take(tag);
  }

  // Takes `closer`, with its sign and the white space that it removes.
  bool close(std::string_view closer, bool trims_line) {
    const char sign = peek(0) == '-' || (peek(0) == '+' && closer != "}}") ? peek(0) : '\0';
    if (!rest_.substr(sign != '\0').starts_with(closer)) return false;
    take(closer.size() + (sign != '\0'));
    if (sign == '-') take(leading_space(rest_));
    if (sign == '\0' && trims_line) accept("\n");
    return true;
  }

  void comment() {
    take(opener_bytes(0));
    const size_t end = rest_.find("#}");
    if (end == nowhere) throw Error("a comment is never closed");
    take(end - (end > 0 && (peek(end - 1) == '-' || peek(end - 1) == '+')));
    close("#}", true);
  }

  void bare_block(std::string_view name, bool trims_line) {
    take(rest_.find(name) + name.size());
    take(leading_space(rest_));
    if (!close("%}", trims_line)) throw Error("expected '%}}' after '{}'", name);
  }

  void raw() {
    bare_block("raw", false);
    size_t end = rest_.find("{%");
    while (end != nowhere && !names_block(end, "endraw")) end = rest_.find("{%", end + 1);
    if (end == nowhere) throw Error("'raw' is never closed");
    data(end);
    bare_block("endraw", true);
  }

  void code() {
    const bool block = peek(1) == '%';
    const std::string_view opener = block ? "{%" : "{{", closer = block ? "%}" : "}}";
    const int first_line = line_;
    emit(Type::symbol, opener);
    take(opener_bytes(0));
    for (int braces = 0;;) {
      take(leading_space(rest_));
      const int line = line_;
      if (rest_.empty()) {
        line_ = first_line;
        throw Error("'{}' is never closed", opener);
      }
      if ((block || braces <= 0) && close(closer, block)) {
        lexemes_.push_back({Type::symbol, std::string(closer), line});
        return;
      }
      braces += (peek(0) == '{') - (peek(0) == '}');
      if (peek(0) == '"' || peek(0) == '\'') {
        string();
      } else if (is_digit(peek(0))) {
        number();
      } else if (is_name_part(peek(0))) {
        name();
      } else {
        symbol();
      }
    }
  }

  void name() {
    size_t end = 0;
    while (is_name_part(peek(end))) ++end;
    if (end > max_name_bytes) throw Error("a name is longer than {} characters", max_name_bytes);
    emit(Type::name, take(end));
  }

  void symbol() {
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (accept(pair)) return emit(Type::symbol, pair);
    }
    if (std::string_view("+-*/%~[](){}<>=.:|,").find(peek(0)) == nowhere) {
      throw Error("unexpected character '{}'", rest_.substr(0, first_character(rest_).bytes));
    }
    emit(Type::symbol, take(1));
  }

  void number() {
    const auto digits = [&](size_t at) {
      while (is_digit(peek(at)) || (peek(at) == '_' && is_digit(peek(at + 1)))) ++at;
      return at;
    };
    const size_t whole = digits(0);
    size_t end = whole;
    // In `pairs.0.1` the digits are two subscripts.
    if (lexemes_.back().type != Type::symbol || lexemes_.back().text != ".") {
      if (peek(end) == '.' && is_digit(peek(end + 1))) end = digits(end + 1);
      const size_t exponent = end + 1 + (peek(end + 1) == '+' || peek(end + 1) == '-');
      if ((peek(end) == 'e' || peek(end) == 'E') && is_digit(peek(exponent))) end = digits(exponent);
    }
    emit(end == whole ? Type::integer : Type::real, take(end));
    std::erase(lexemes_.back().text, '_');
  }

  void string() {
    const int first_line = line_;
    const std::string_view quote = take(1);
    std::string text;
    while (!accept(quote)) {
      if (rest_.size() < 2) {
        line_ = first_line;
        throw Error("a string is never closed");
      }
      text += accept("\\") ? escape() : std::string(take(1));
    }
    lexemes_.push_back({Type::string, std::move(text), first_line});
  }

  std::string escape() {
    if (accept("\n")) return {};
    if (const size_t at = std::string_view("\\'\"abfnrtv").find(peek(0)); at != nowhere) {
      take(1);
      return {"\\'\"\a\b\f\n\r\t\v"[at]};
    }
    const size_t hex = accept("x") ? 2 : accept("u") ? 4 : accept("U") ? 8 : 0;
    const std::string digits(rest_.substr(0, hex > 0 ? hex : 3));
    uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, hex > 0 ? 16 : 8).ptr;
    const size_t used = take(end - digits.data()).size();
    if (used < hex || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) throw Error("a string has a bad escape");
    return used == 0 ? "\\" : to_utf8(code);
  }

  std::string source_;
  std::string_view rest_;
  int& line_;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source, int& line) {
  return Lexer(source, line).run();
}

}  // namespace ochre::jinja
