#include "text/chats/markers.h"

#include <algorithm>
#include <format>

namespace ochre {
namespace {

bool is_ascii_letter(char byte) {
  return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z');
}

// Gemma's vocabularies have these as user-defined tokens, and the models read them in web pages.
bool is_html_tag(std::string_view spelling) {
  constexpr std::string_view elements =
      " a b bbox blockquote body br button caption code div em footer form h1 h2 h3 h4 h5 h6 head header hr html i"
      " iframe img input label li link meta nav ol option p pre s script section select span strong style sub sup"
      " table tbody td tfoot th thead title tr u ul ";
  if (!spelling.starts_with('<') || !spelling.ends_with('>')) return false;
  const std::string_view name = trim_start(spelling.substr(0, spelling.size() - 1), "</");
  return elements.find(std::format(" {} ", name)) != std::string_view::npos;
}

// Words, runs of whitespace and operators are never markers.
bool is_structural_marker(std::string_view spelling, std::string_view template_source) {
  const auto is_name_character = [](char byte) { return is_ascii_letter(byte) || byte == '|'; };
  const bool has_fullwidth_bar = spelling.find("｜") != std::string_view::npos;
  if (spelling.size() < 3 || (std::ranges::none_of(spelling, is_name_character) && !has_fullwidth_bar)) return false;
  const bool is_tag = spelling.starts_with('<') || (spelling.starts_with('[') && spelling.ends_with(']')) ||
                      spelling.starts_with("｜") || spelling.starts_with("◁");
  if (is_tag && !is_html_tag(spelling)) return true;
  const auto is_punctuation = [](char byte) {
    return byte > ' ' && byte <= '~' && !is_ascii_letter(byte) && (byte < '0' || byte > '9');
  };
  return is_punctuation(spelling.front()) && is_punctuation(spelling.back()) &&
         template_source.find(spelling) != std::string_view::npos;
}

// Whether the template renders a conversation differently when its last user message is a tool response. Qwen's then
// keeps the reasoning of the preceding answer.
bool probe_tool_response(const ProbeRenderer& render, std::string_view padding) {
  const auto render_with_tags = [&](std::string_view open, std::string_view close) {
    std::vector<Turn> turns = {Turn("user", "Qx1"), Turn("assistant", "Qx2"),
                               Turn("user", std::format("{0}{1}Qx3{2}{0}", padding, open, close))};
    turns[1].reasoning = "Qx4";
    return render(turns, {}).value_or("").size();
  };
  // The control has the same length and needs the same escapes.
  return render_with_tags(tool_response_open, tool_response_close) !=
         render_with_tags("<qqqq_qqqqqqqq>", "</qqqq_qqqqqqqq>");
}

}  // namespace

StructuralMarkers::StructuralMarkers(std::string_view template_source, const ProbeRenderer& render,
                                     const Tokenizer& tokenizer)
    : tokenizer_(tokenizer), tokens_(tokenizer.list_user_defined_tokens()) {
  std::erase_if(tokens_, [&](Token token) { return !is_structural_marker(tokenizer.piece(token), template_source); });
  if (template_source.find(tool_response_open) == std::string_view::npos) return;
  // A template variable can disable the effect of the test, so the source counts too.
  const auto tests_prefix = [&](char quote) {
    return template_source.find(std::format("startswith({}{}", quote, tool_response_open)) != std::string_view::npos;
  };
  detects_tool_response_ = tests_prefix('\'') || tests_prefix('"') || probe_tool_response(render, "");
  detects_padded_tool_response_ = detects_tool_response_ && probe_tool_response(render, "\n");
}

ByteRanges StructuralMarkers::find_in_answer(std::string_view text) const {
  if (tokens_.empty()) return {};
  ByteRanges ranges = tokenizer_.find_token_text(text, tokens_);
  // A model writes these only when it quotes a result.
  std::erase_if(ranges, [&](const auto& range) {
    return text.substr(range.first, range.second - range.first).find("tool_response") != std::string_view::npos;
  });
  return ranges;
}

ByteRanges StructuralMarkers::find_in_message(const Turn& message) const {
  if (message.role == "assistant") return find_in_answer(message.content);
  if (message.role != "user" || !detects_tool_response_) return {};
  std::string_view text = message.content;
  if (detects_padded_tool_response_) text = trim_end(trim_start(text));
  if (!text.starts_with(tool_response_open) || !text.ends_with(tool_response_close)) return {};
  const size_t begin = text.data() - message.content.data(), end = begin + text.size();
  return {{begin, begin + tool_response_open.size()}, {end - tool_response_close.size(), end}};
}

}  // namespace ochre
