#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "text/grammar/characters.h"

namespace ochre::gbnf {

// A demand of a schema that no grammar of a sensible size meets. The message says why.
class Unenforceable : public Error {
 public:
  using Error::Error;
};

// A regular expression as a graph over characters.
struct Regex {
  enum class Kind : uint8_t {
    match,  // whatever follows
    jump,
    fork,        // to `next` and to `operand`
    characters,  // of the set `operand`
    at_start,
    at_end,
    ahead,  // the text from here must match from the node `operand` too
    not_ahead,
  };
  struct Node {
    Kind kind;
    int next = 0, operand = 0;
  };

  // Adds a search for an ECMAScript pattern anywhere in a text, and returns its first node. May be Unenforceable.
  int add_search(std::string_view pattern);

  std::vector<Node> nodes = {{Kind::match}};
  std::vector<Characters> sets;
};

// A pattern that matches `text` literally, at any offset.
std::string escape_pattern(std::string_view text);
// A pattern that matches these texts and no other.
std::string pattern_of_texts(std::span<const std::string_view> texts);

}  // namespace ochre::gbnf
