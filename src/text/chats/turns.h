#pragma once

#include <nlohmann/json.hpp>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/chats/traits.h"
#include "text/replies/tools.h"

// A conversation on its way from a request to a template: read, adapted, and written.
namespace ochre {

using ByteRanges = std::vector<std::pair<size_t, size_t>>;  // sorted, each [begin, end)

inline constexpr std::string_view tool_response_open = "<tool_response>", tool_response_close = "</tool_response>";

struct PastCall {
  std::string id, name;
  nlohmann::ordered_json arguments;  // an object
};

struct Turn {
  Turn(std::string speaker, std::string text) : role(std::move(speaker)), content(std::move(text)) {}

  std::string role, content;
  ByteRanges structural_ranges;  // the only bytes of `content` that may become control tokens or structural markers
  std::string name;              // of the speaker, or of the tool
  std::string reasoning;
  std::vector<PastCall> calls;
  std::string call_id;  // of a result

  bool instructs() const { return role == "system" || role == "developer"; }
};

// Writes `separator` only between two texts that are not empty.
void append_text(std::string& text, std::string_view addition, std::string_view separator = "\n\n");

// Renders a small conversation with further template variables. Returns nothing if the template fails.
using ProbeRenderer =
    std::function<std::optional<std::string>(std::span<const Turn> turns, const nlohmann::ordered_json& variables)>;

// From OpenAI's messages. A fault is an Error that starts with the field.
std::vector<Turn> read_turns(const nlohmann::ordered_json& messages);

// The same conversation, in a form that the template neither refuses nor drops a part of.
std::vector<Turn> adapt_turns(std::vector<Turn> turns, std::span<const Tool> tools, const TemplateTraits& traits);

// What `adapt_turns` shows the model where the template does not describe tools.
std::string example_call(const CallSyntax& syntax);

// The template's variables `messages` and `tools`.
nlohmann::ordered_json write_turns(std::span<const Turn> turns, const TemplateTraits& traits);
nlohmann::ordered_json write_tools(std::span<const Tool> tools);
// The string that holds `Turn::content` in an element of the result of `write_turns`, or null.
const std::string* find_content_string(const nlohmann::ordered_json& message);

}  // namespace ochre
