#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "text/pretokenizer_rules.h"

struct pcre2_real_code_8;

namespace ochre {

// The length of the well-formed UTF-8 character that starts `text`; 0 if there is none.
size_t character_bytes(std::string_view text);

// Splits text into the words that BPE merges never cross.
class Pretokenizer {
 public:
  explicit Pretokenizer(const PretokenizerRule& rule);

  // Visits the words in order; joined, they are `text`. A byte that is not UTF-8 is cut like a control character.
  void split(std::string_view text, const std::function<void(std::string_view)>& visit) const;

 private:
  std::vector<std::shared_ptr<pcre2_real_code_8>> passes_;
};

}  // namespace ochre
