#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"
#include "text/tokenizer.h"
#include "tools/logits_file.h"

namespace ochre::cli {

// Everything on standard input, byte for byte.
std::string read_standard_input();
// The clean text of a redirected standard input that accompanies a prompt from a flag. Nothing if it is an inherited
// pipe or socket that stays idle for a few seconds, which may never be closed.
std::optional<std::string> read_optional_input();
// After `read_optional_input` has returned nothing: throws an Error if text has arrived since.
void reject_late_input();
// For a command that takes a text byte for byte.
void warn_of_windows_bytes(std::string_view text);

// Text as any editor saves it: less a byte-order mark and one final newline, with CRLF as LF. UTF-16 is an Error that
// names `origin`.
std::string clean_text(std::string_view bytes, std::string_view origin);
std::string read_clean_text(const Path& path);
// At least two chunks of the given length, or of 512 tokens if that is zero, and at most `chunks` if that is positive.
Corpus read_corpus(const Path& path, const Tokenizer& tokenizer, int chunk_length, int chunks);

// Expands \n, \r, \t, \', \", \\ and \xHH. Any other backslash stays.
std::string expand_escapes(std::string_view text);

}  // namespace ochre::cli
