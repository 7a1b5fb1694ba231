#include "cli/input.h"

#include <charconv>
#include <cstdio>

#include "base/error.h"
#include "base/log.h"
#include "base/standard_input.h"

namespace ochre::cli {

std::string read_standard_input() {
  return read_stream(stdin, "standard input");
}

std::optional<std::string> read_optional_input() {
  constexpr std::chrono::seconds idle_timeout(4);
  if (!has_standard_input()) return "";
  if (!wait_for_standard_input(idle_timeout)) {
    if (!is_standard_input_dedicated_pipe()) {
      log("standard input: was idle for {} s and is not read; redirect it from /dev/null to skip this wait",
          idle_timeout.count());
      return std::nullopt;
    }
    log("standard input: waiting for the piped text");
  }
  return clean_text(read_standard_input(), "standard input");
}

void reject_late_input() {
  if (wait_for_standard_input({}) && std::fgetc(stdin) != EOF) {
    throw Error(
        "standard input: its text arrived after the timeout, so the answer ignores it; pipe in the whole prompt, with "
        "no -p or -f");
  }
}

void warn_of_windows_bytes(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF") || text.find("\r\n") != std::string::npos)
    log("the text has a byte-order mark or CRLF line ends, which count here, though `ochre run` drops them");
}

std::string clean_text(std::string_view bytes, std::string_view origin) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    throw Error("{}: is UTF-16; save it as UTF-8", origin);
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  std::string text;
  text.reserve(bytes.size());
  for (size_t index = 0; index < bytes.size(); ++index) {
    if (!bytes.substr(index).starts_with("\r\n")) text += bytes[index];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

std::string read_clean_text(const Path& path) {
  return clean_text(read_file(path), path.string());
}

Corpus read_corpus(const Path& path, const Tokenizer& tokenizer, int chunk_length, int chunks) {
  std::string text = read_file(path);
  warn_of_windows_bytes(text);
  if (text.ends_with('\n')) text.pop_back();  // as in llama-perplexity
  Corpus corpus{chunk_length > 0 ? chunk_length : 512, tokenizer.encode(text, {.parse_special = false})};
  if (corpus.chunks() < 2) {
    throw Error("{}: has {} tokens, fewer than two chunks of {}; use a longer text{}", path.string(),
                corpus.tokens.size(), corpus.chunk_length, chunk_length > 0 ? " or a smaller -c" : "");
  }
  corpus.limit(chunks);
  return corpus;
}

std::string expand_escapes(std::string_view text) {
  constexpr std::string_view names = "nrt'\"\\";
  constexpr std::string_view meanings = "\n\r\t'\"\\";
  std::string result;
  while (!text.empty()) {
    const bool escape = text.size() > 1 && text[0] == '\\';
    unsigned char byte = 0;
    if (escape && names.find(text[1]) != std::string_view::npos) {
      result += meanings[names.find(text[1])];
      text.remove_prefix(2);
    } else if (escape && text[1] == 'x' && text.size() >= 4 &&
               std::from_chars(text.data() + 2, text.data() + 4, byte, 16).ptr == text.data() + 4) {
      result += static_cast<char>(byte);
      text.remove_prefix(4);
    } else {
      result += text[0];
      text.remove_prefix(1);
    }
  }
  return result;
}

}  // namespace ochre::cli
