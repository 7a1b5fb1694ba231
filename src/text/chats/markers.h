#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "text/chats/turns.h"
#include "text/tokenizer.h"

namespace ochre {

// The user-defined tokens that structure a prompt, such as <think>, and the positions in a message where they are
// legitimate. Everywhere else in a request they are encoded as text, like control tokens.
class StructuralMarkers {
 public:
  // The tokenizer must outlive this.
  StructuralMarkers(std::string_view template_source, const ProbeRenderer& render, const Tokenizer& tokenizer);

  std::span<const Token> get_tokens() const { return tokens_; }
  // The markers that a model may have generated in its own `text`.
  ByteRanges find_in_answer(std::string_view text) const;
  // The value of `Turn::structural_ranges` for a message of a request.
  ByteRanges find_in_message(const Turn& message) const;

 private:
  const Tokenizer& tokenizer_;
  std::vector<Token> tokens_;
  bool detects_tool_response_ = false;         // the template treats a user message in <tool_response> as a result
  bool detects_padded_tool_response_ = false;  // also with whitespace around the tags
};

}  // namespace ochre
