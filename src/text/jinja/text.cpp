#include "text/jinja/text.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/unicode.h"

namespace ochre::jinja {
namespace {

// The bytes of the run of white space, or of anything else, at one end of `text`.
size_t run(std::string_view text, bool of_space, Side side) {
  size_t bytes = 0;
  while (bytes < text.size()) {
    const Character next =
        side == Side::left ? first_character(text.substr(bytes)) : last_character(text.substr(0, text.size() - bytes));
    if (is_space(next.code) != of_space) break;
    bytes += next.bytes;
  }
  spend_on_scan(4 * bytes);
  return bytes;
}

// Checking a candidate costs steps, which bounds the worst case of a naive search.
bool matches_at(std::string_view text, size_t at, std::string_view needle) {
  spend_on_copy(needle.size());
  return text.substr(at).starts_with(needle);
}

bool ends_line(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

}  // namespace

void Text::make_room(size_t bytes) {
  if (bytes > max_text_bytes - size())
    throw Error("the template makes a text of more than {} MiB", max_text_bytes >> 20);
  spend_on_copy(bytes);
  constexpr size_t overhead_bytes = 192;  // of the value that will hold it
  held_.set(overhead_bytes + 2 * (size() + bytes));
}

void Text::append(std::string_view bytes, bool marked) {
  make_room(bytes.size());
  if (marked) {
    marks_.resize(size());
    marks_.append(bytes.size(), 1);
  }
  bytes_ += bytes;
}

void Text::append(const Text& other, size_t begin, size_t end) {
  make_room(end - begin);
  if (begin < other.marks_.size()) {
    marks_.resize(size());
    marks_.append(other.marks_, begin, end - begin);
  }
  bytes_.append(other.bytes_, begin, end - begin);
}

Text Text::part(size_t begin, size_t end) const {
  Text result;
  result.append(*this, begin, end);
  return result;
}

size_t find(std::string_view text, std::string_view needle, size_t from) {
  if (needle.empty()) return from <= text.size() ? from : nowhere;
  size_t at = text.find(needle[0], from);
  while (at != nowhere && !matches_at(text, at, needle)) at = text.find(needle[0], at + 1);
  spend_on_copy(std::min(at, text.size()) - std::min(from, text.size()));
  return at;
}

size_t find_last(std::string_view text, std::string_view needle) {
  if (needle.empty()) return text.size();
  size_t at = text.rfind(needle[0]);
  while (at != nowhere && !matches_at(text, at, needle)) at = text.substr(0, at).rfind(needle[0]);
  spend_on_scan(text.size() - (at == nowhere ? 0 : at));
  return at;
}

size_t count_characters(std::string_view text) {
  spend_on_scan(text.size());
  size_t count = 0;
  for (; !text.empty(); ++count) text.remove_prefix(first_character(text).bytes);
  return count;
}

Text strip(const Text& text, const Text* characters, Side side) {
  const auto goes = [&](Character character, std::string_view bytes) {
    spend(1);
    return characters ? find(characters->view(), bytes) != nowhere : is_space(character.code);
  };
  size_t begin = 0, end = text.size();
  while (side != Side::right && begin < end) {
    const Character next = first_character(text.view().substr(begin));
    if (!goes(next, text.view().substr(begin, next.bytes))) break;
    begin += next.bytes;
  }
  while (side != Side::left && begin < end) {
    const Character next = last_character(text.view().substr(begin, end - begin));
    if (!goes(next, text.view().substr(end - next.bytes, next.bytes))) break;
    end -= next.bytes;
  }
  return text.part(begin, end);
}

std::vector<Text> split(const Text& text, const Text* separator, int64_t limit, Side from) {
  if (separator && separator->empty()) throw Error("cannot split at an empty separator");
  std::vector<Text> parts;
  size_t begin = 0, end = text.size();
  const auto rest = [&] { return text.view().substr(begin, end - begin); };
  const auto drop = [&](size_t bytes) { from == Side::left ? begin += bytes : end -= bytes; };
  const auto take = [&](size_t bytes) {
    parts.push_back(from == Side::left ? text.part(begin, begin + bytes) : text.part(end - bytes, end));
    drop(bytes);
  };
  if (separator) {
    for (; limit < 0 || std::ssize(parts) < limit; drop(separator->size())) {
      const size_t at = from == Side::left ? find(rest(), separator->view()) : find_last(rest(), separator->view());
      if (at == nowhere) break;
      take(from == Side::left ? at : rest().size() - at - separator->size());
    }
    take(end - begin);
  } else {
    for (drop(run(rest(), true, from)); !rest().empty(); drop(run(rest(), true, from))) {
      take(std::ssize(parts) == limit ? end - begin : run(rest(), false, from));
    }
  }
  if (from == Side::right) std::ranges::reverse(parts);
  return parts;
}

std::vector<Text> split_lines(const Text& text, bool keep_ends) {
  spend_on_scan(text.size());
  std::vector<Text> lines;
  size_t begin = 0;
  for (size_t at = 0; at < text.size();) {
    const std::string_view rest = text.view().substr(at);
    const Character next = first_character(rest);
    const size_t after = at + (rest.starts_with("\r\n") ? 2 : next.bytes);
    if (ends_line(next.code)) {
      lines.push_back(text.part(begin, keep_ends ? after : at));
      begin = after;
    }
    at = after;
  }
  if (begin < text.size()) lines.push_back(text.part(begin, text.size()));
  return lines;
}

Text replace(const Text& text, const Text& old, const Text& fresh, int64_t limit) {
  Text result;
  size_t copied = 0;
  for (size_t from = 0; limit != 0; limit -= limit > 0) {
    const size_t at = find(text.view(), old.view(), from);
    if (at == nowhere) break;
    result.append(text, copied, at);
    result.append(fresh);
    from = copied = at + old.size();
    if (old.empty()) from += at < text.size() ? first_character(text.view().substr(at)).bytes : 1;
  }
  result.append(text, copied, text.size());
  return result;
}

Text change_case(const Text& text, Case to) {
  Text result;
  bool starts_word = true;
  for (size_t at = 0; at < text.size();) {
    const auto [code, bytes] = first_character(text.view().substr(at));
    const bool raise = to == Case::upper || (to != Case::lower && starts_word);
    const char32_t changed = raise ? to_upper(code) : to_lower(code);
    if (raise && code == U'ß') {
      result.append(to == Case::upper || to == Case::title_words ? "SS" : "Ss", text.marked(at));
    } else if (changed != code) {
      result.append(to_utf8(changed), text.marked(at));
    } else {
      result.append(text, at, at + bytes);
    }
    const bool letter = to_upper(code) != to_lower(code) || code == U'ß';
    const bool divider = is_space(code) || std::u32string_view(U"-({[<").find(code) != nowhere;
    starts_word = to == Case::title ? !letter : to == Case::title_words && divider;
    at += bytes;
  }
  return result;
}

}  // namespace ochre::jinja
