#include "text/pretokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/error.h"
#include "text/normalizer.h"

namespace ochre {
namespace {

[[noreturn]] void fail(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  throw Error("the pre-tokenizer failed: {}", reinterpret_cast<const char*>(message.data()));
}

std::shared_ptr<pcre2_code> compile(std::string pattern) {
  // PCRE2's own \s is either ASCII or, with PCRE2_UCP, takes in U+180E, which Unicode does not call whitespace.
  pattern = replace_substring(replace_substring(pattern, "\\s", "\\p{White_Space}"), "\\S", "\\P{White_Space}");
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(), PCRE2_UTF, &error, &offset, nullptr);
  if (code == nullptr) fail(error);
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // where executable memory is forbidden, PCRE2 interprets
  return {code, pcre2_code_free};
}

}  // namespace

size_t character_bytes(std::string_view text) {
  if (text.empty()) return 0;
  const auto byte = [&](size_t index) { return static_cast<uint8_t>(text[index]); };
  const uint8_t first = byte(0);
  if (first < 0x80) return 1;
  const size_t length = first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
  if (first < 0xC2 || first > 0xF4 || text.size() < length) return 0;
  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  const uint8_t low = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
  const uint8_t high = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
  if (byte(1) < low || byte(1) > high) return 0;
  for (size_t index = 2; index < length; ++index) {
    if ((byte(index) & 0xC0) != 0x80) return 0;
  }
  return length;
}

Pretokenizer::Pretokenizer(const PretokenizerRule& rule) {
  for (const std::string& pattern : rule.patterns) passes_.push_back(compile(pattern));
}

void Pretokenizer::split(std::string_view text, const std::function<void(std::string_view)>& visit) const {
  std::string subject(text);
  for (size_t at = 0; at < subject.size();) {
    const size_t length = character_bytes(text.substr(at));
    if (length == 0) subject[at] = '\x1A';
    at += std::max<size_t>(length, 1);
  }

  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                  pcre2_match_data_free);
  const std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context(
      pcre2_match_context_create(nullptr), pcre2_match_context_free);
  if (!match || !context) throw std::bad_alloc();
  pcre2_set_match_limit(context.get(), UINT32_MAX);
  const PCRE2_SIZE* found = pcre2_get_ovector_pointer(match.get());

  const auto cut = [&](const auto& self, size_t pass, size_t begin, size_t end) -> void {
    if (begin == end) return;
    if (pass == passes_.size()) return visit(text.substr(begin, end - begin));
    // The subject is the whole segment, so a lookbehind sees the previous match.
    size_t offset = begin;
    while (offset < end) {
      const int status = pcre2_match(passes_[pass].get(), reinterpret_cast<PCRE2_SPTR>(subject.data() + begin),
                                     end - begin, offset - begin, PCRE2_NO_UTF_CHECK, match.get(), context.get());
      if (status == PCRE2_ERROR_NOMATCH) break;
      if (status < 0) fail(status);
      const size_t first = begin + found[0];
      const size_t last = begin + found[1];
      self(self, pass + 1, offset, first);
      self(self, pass + 1, first, last);
      offset = last;
    }
    self(self, pass + 1, offset, end);
  };
  cut(cut, 0, 0, text.size());
}

}  // namespace ochre
