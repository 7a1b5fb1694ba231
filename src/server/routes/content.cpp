#include "server/routes/content.h"

#include <algorithm>
#include <format>
#include <optional>
#include <utility>

#include "server/routes/base64.h"
#include "text/chats/turns.h"
#include "text/replies/tools.h"

namespace ochre::server {
namespace {

// Empty if the member is absent or is not a string.
std::string_view get_string_member(const Json& object, std::string_view key) {
  const Json& member = member_of(object, key);
  return member.is_string() ? std::string_view(member.get_ref<const std::string&>()) : "";
}

// Encoded data would fill the context and tell the model nothing.
bool is_encoded_data(std::string_view text) {
  constexpr size_t max_identifier_bytes = 256;
  return (text.starts_with("data:") && text.find(";base64,") != std::string_view::npos) ||
         (text.size() > max_identifier_bytes && is_base64(text));
}

// Returns nothing unless `media_type` is textual and `base64` decodes to UTF-8.
std::optional<std::string> decode_text_file(std::string_view media_type, std::string_view base64) {
  const bool is_textual = media_type.starts_with("text/") || media_type.starts_with("application/json") ||
                          media_type.starts_with("application/xml");
  if (!is_textual || !is_base64(base64)) return std::nullopt;
  std::string text = decode_base64(base64);
  return is_utf8(text) ? std::optional(std::move(text)) : std::nullopt;
}

Json remove_encoded_data(Json value) {
  if (value.is_string() && is_encoded_data(value.get_ref<const std::string&>())) return "[data omitted]";
  if (!value.is_structured()) return value;
  for (Json& member : value) member = remove_encoded_data(std::move(member));
  return value;
}

BlockText describe_content(const Json& block);

// Appends the readable members of `value`, a line each.
void collect_text(const Json& value, std::string& output) {
  constexpr std::string_view argument_keys[] = {"input", "action", "tabs", "json", "value"};
  constexpr std::string_view text_keys[] = {
      "title",  "filename",   "file",     "name",        "tool",    "tool_name", "tool_references",
      "tools",  "url",        "uri",      "source",      "context", "queries",   "arguments",
      "code",   "text",       "thinking", "transcript",  "content", "summary",   "resource",
      "output", "outputs",    "result",   "results",     "stdout",  "stderr",    "logs",
      "error",  "error_code", "message",  "current_time"};
  if (value.is_string() && !is_encoded_data(value.get_ref<const std::string&>())) {
    append_text(output, value.get_ref<const std::string&>(), "\n");
  } else if (value.is_array()) {
    for (const Json& element : value) {
      if (element.is_object()) {
        append_text(output, describe_content(element).text, "\n");
      } else {
        collect_text(element, output);
      }
    }
  } else if (value.is_object()) {
    for (const auto& [key, member] : value.get_ref<const Json::object_t&>()) {
      if (std::ranges::count(text_keys, key) > 0) collect_text(member, output);
      if (std::ranges::count(argument_keys, key) > 0 && !member.is_null())
        append_text(output, to_text(remove_encoded_data(member)), "\n");
    }
    // An Anthropic text source, also inside the result of a server tool.
    if (get_string_member(value, "type") == "text") append_text(output, get_string_member(value, "data"), "\n");
  }
}

// The content of an Anthropic document or an OpenAI file that holds base64 of text.
std::optional<std::string> decode_attachment(const Json& block) {
  const Json& source = member_of(block, "source");
  if (get_string_member(source, "type") == "base64") {
    return decode_text_file(get_string_member(source, "media_type"), get_string_member(source, "data"));
  }
  const std::string_view url = get_string_member(block.contains("file") ? block["file"] : block, "file_data");
  constexpr std::string_view scheme = "data:", separator = ";base64,";
  const size_t separator_offset = url.find(separator);
  if (!url.starts_with(scheme) || separator_offset == std::string_view::npos) return std::nullopt;
  return decode_text_file(url.substr(scheme.size()), url.substr(separator_offset + separator.size()));
}

bool is_text_type(std::string_view type) {
  return type == "text" || type == "input_text" || type == "output_text";
}

BlockText describe_content(const Json& block) {
  constexpr size_t max_type_bytes = 64;
  const std::string_view type = get_string_member(block, "type");
  if ((is_text_type(type) || type.empty()) && member_of(block, "text").is_string()) {
    return {std::string(get_string_member(block, "text"))};
  }
  if (type.empty()) return {to_text(remove_encoded_data(block)), true};
  std::string text;
  collect_text(block, text);
  const std::optional<std::string> attachment = decode_attachment(block);
  if (attachment) append_text(text, *attachment, "\n");
  const std::string_view source_type = get_string_member(member_of(block, "source"), "type");
  if (attachment || source_type == "text" || source_type == "content" || type == "search_result") return {text};

  std::string placeholder = std::format("[{}]", type.size() > max_type_bytes ? "content" : type);
  for (const std::string_view medium : {"image", "audio", "video", "file", "document"}) {
    if (type.find(medium) == std::string_view::npos || type.find("_call") != std::string_view::npos) continue;
    placeholder = std::format("[{} omitted]", medium);
    break;
  }
  append_text(placeholder, text, "\n");
  return {placeholder, true};
}

}  // namespace

BlockText convert_block(const Field& block) {
  if (block.json().is_string()) return {block.text()};
  const std::string_view type = get_string_member(block.object(), "type");
  if (type == "refusal") return {block["refusal"].text()};
  if (is_text_type(type)) return {block["text"].text()};
  return describe_content(block.json());
}

}  // namespace ochre::server
