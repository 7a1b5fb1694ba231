#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "text/flat_table.h"
#include "text/merger.h"
#include "text/vocabulary.h"

namespace ochre {

// tokenizer.ggml.merges, as the rule by which a Merger joins two tokens.
class MergeTable {
 public:
  MergeTable(std::span<const std::string> merges, const Vocabulary& vocabulary) : merges_(merges.size()) {
    std::string spelling;
    for (size_t rank = 0; rank < merges.size(); ++rank) {
      const std::string_view merge = merges[rank];
      const size_t space = merge.find(' ', 1);
      if (space == std::string_view::npos) continue;
      const Token left = vocabulary.find_plain(merge.substr(0, space));
      const Token right = vocabulary.find_plain(merge.substr(space + 1));
      const Token joined = vocabulary.find_plain(spelling.assign(merge).erase(space, 1));
      if (left == no_token || right == no_token || joined == no_token) continue;
      const uint64_t pair = pair_key(left, right);
      Merge& slot = merges_.place(pair, [&](const Merge& other) { return other.pair == pair; });
      if (!slot) slot = {pair, static_cast<uint32_t>(rank), joined};
    }
  }

  Merger::Join operator()(const Merger::Symbol& left, const Merger::Symbol& right) const {
    const uint64_t pair = pair_key(left.token, right.token);
    const Merge& merge = merges_.find(pair, [&](const Merge& other) { return other.pair == pair; });
    return {static_cast<float>(merge.rank), merge.token};
  }

 private:
  struct Merge {
    uint64_t pair = 0;
    uint32_t rank = 0;
    Token token = no_token;
    explicit operator bool() const { return token != no_token; }
  };

  static uint64_t pair_key(uint32_t left, uint32_t right) { return uint64_t{left} << 32 | right; }

  FlatTable<Merge> merges_;
};

}  // namespace ochre
