#pragma once

#include <nlohmann/json.hpp>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "text/chats/preamble.h"
#include "text/replies/reply.h"
#include "text/tokenizer.h"

namespace ochre {

// Messages and tools are in OpenAI's chat shape; `content` is a string, null, or a list of text parts.
struct Chat {
  nlohmann::ordered_json messages;   // a list
  nlohmann::ordered_json tools;      // a list of {"type": "function", "function": {...}}, or null
  nlohmann::ordered_json variables;  // chat_template_kwargs, over the template's own; or null
  bool add_generation_prompt = true;
  bool continues_assistant = true;  // a final assistant message is continued, not closed
};

struct Prompt {
  std::string text;
  std::vector<Token> tokens;
  std::string opening;            // the end of `text` that already belongs to the assistant's turn, such as "<think>\n"
  bool continues_answer = false;  // `opening` ends with the request's final assistant message
};

// Every const method may be called from several threads at once.
class ChatTemplate {
 public:
  // `origin` names the source in errors. `variables` is an object of further template variables.
  // The tokenizer must outlive this.
  ChatTemplate(const std::string& source, std::string origin, const Tokenizer& tokenizer,
               const nlohmann::ordered_json& variables, Preamble preamble = {});
  ~ChatTemplate();

  // The text of a control token or a structural marker in `chat` stays text; chats/markers.h has the exceptions.
  // A fault in `chat` is an Error whose message starts with the field, such as "messages[3].role: ...".
  // `check_bytes` sees the length of the text before it is tokenized, and may throw.
  Prompt prompt(const Chat& chat, const std::function<void(size_t)>& check_bytes = {}) const;
  // Ascending lengths of `prompt.tokens` at which a later prompt is likely to part from it: after the system message
  // and tools, before the last user message's text, and before the generation prompt. Costs further renderings.
  std::vector<int> boundaries(const Chat& chat, const Prompt& prompt) const;

  const std::string& source() const;
  const ReplyFormat& reply_format() const;
  // An object of booleans, under the names of llama-server's `chat_template_caps`.
  nlohmann::ordered_json capabilities() const;

  std::string render(std::span<const Message> messages, bool add_generation_prompt) const;
  std::vector<Token> encode(std::span<const Message> messages, bool add_generation_prompt) const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace ochre
