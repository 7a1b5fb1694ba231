#include "engine/text_stream.h"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace ochre {
namespace {

// The bytes in the character that `lead` starts; zero if it starts none.
size_t character_length(uint8_t lead) {
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  return lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
}

// The second byte's range also rules out overlong forms, surrogates and values past U+10FFFF.
bool continues(std::string_view start, uint8_t byte) {
  const uint8_t lead = start.size() == 1 ? start[0] : 0;
  const uint8_t least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const uint8_t most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  return byte >= least && byte <= most;
}

}  // namespace

std::string CharacterStream::push(std::string_view bytes) {
  constexpr std::string_view replacement = "\xEF\xBF\xBD";
  std::string text;
  for (const char byte : bytes) {
    if (!pending_.empty() && !continues(pending_, byte)) {
      text += replacement;
      pending_.clear();
    }
    pending_ += byte;
    const size_t length = character_length(pending_[0]);
    if (pending_.size() < length) continue;
    text += length == 0 ? replacement : pending_;
    pending_.clear();
  }
  return text;
}

std::string StopFinder::push(std::string_view text) {
  held_ += text;
  // The stop that ends first is the one that a stream of single characters would meet.
  size_t end = std::string::npos;
  for (const std::string& stop : stops_) {
    const size_t start = stop.empty() ? std::string::npos : held_.find(stop);
    if (start == std::string::npos) continue;
    const size_t own_end = start + stop.size();
    if (own_end > end || (own_end == end && stop.size() <= found_.size())) continue;
    end = own_end;
    found_ = stop;
  }
  if (!found_.empty()) return flush().substr(0, end - found_.size());

  size_t safe = 0;
  const auto may_start = [&](const std::string& stop) {
    return stop.starts_with(std::string_view(held_).substr(safe));
  };
  while (safe < held_.size() && std::ranges::none_of(stops_, may_start)) ++safe;
  std::string released = held_.substr(0, safe);
  held_.erase(0, safe);
  return released;
}

std::string StopFinder::flush() {
  return std::exchange(held_, {});
}

}  // namespace ochre
