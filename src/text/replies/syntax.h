#pragma once

#include <cstdint>
#include <string_view>

#include "text/grammar/argument_syntax.h"

// How each family of models writes its reply. The parser, the grammar and the probing of templates all read these rows.
namespace ochre {

struct ReasoningSyntax {
  std::string_view open, close;
  std::string_view padding;      // after `open`, and before `close`
  std::string_view suffix = {};  // after `close`
  // Not empty if the markers are structural wherever they stand: reasoning may then recur within the content, and a
  // call ends it. This is the token that `open` starts with.
  std::string_view open_token = {};
};

inline constexpr ReasoningSyntax think_tags{"<think>", "</think>", "\n", "\n\n"};
inline constexpr ReasoningSyntax think_brackets{"[THINK]", "[/THINK]", ""};
inline constexpr ReasoningSyntax thought_channel{"<|channel>thought", "<channel|>", "\n", "", "<|channel>"};
// gpt-oss writes a series of messages, each with a header that names its channel.
inline constexpr ReasoningSyntax channels{"<|channel|>analysis<|message|>", "<|end|>", ""};

namespace harmony {
inline constexpr std::string_view start = "<|start|>assistant", channel = "<|channel|>", constrain = "<|constrain|>",
                                  message = "<|message|>", call = "<|call|>", recipient = "to=functions.",
                                  answer = "<|channel|>final<|message|>";
}

inline constexpr ParameterSyntax qwen_parameters{"<parameter=", ">", ">", "</parameter>", "\n"};
inline constexpr ParameterSyntax dsml_parameters{"<｜DSML｜parameter name=\"", "\" string=\"true\">",
                                                 "\" string=\"false\">", "</｜DSML｜parameter>", ""};

enum class CallLayout : uint8_t {
  object,     // {"name": NAME, arguments_key: JSON}
  named,      // NAME [id_open ID] name_close JSON, or with a string_delimiter an object in that notation
  tagged,     // NAME name_close PARAMETER...
  addressed,  // a message of gpt-oss with a recipient
};

// A run of calls is: trigger first CALL close (next CALL close)* last.
// White space in these stands for any amount of it, or none.
struct CallSyntax {
  std::string_view name;
  CallLayout layout;
  std::string_view trigger = {};  // if empty, calls can only open the content
  std::string_view first = {}, close = {}, next = {}, last = {};
  std::string_view shortcut = {};  // models also write this in place of `trigger first`
  std::string_view arguments_key = "arguments";
  std::string_view name_close = {}, id_open = {};
  const ParameterSyntax* parameters = nullptr;
  std::string_view string_delimiter = {};  // see ArgumentSyntax
  bool parallel = true;                    // the models are trained to make several calls at once
  bool writes_ids = false;
};

inline constexpr CallSyntax call_syntaxes[] = {
    {.name = "hermes",
     .layout = CallLayout::object,
     .trigger = "<tool_call>",
     .first = "\n",
     .close = "\n</tool_call>",
     .next = "\n<tool_call>\n"},
    {.name = "gpt-oss", .layout = CallLayout::addressed, .parallel = false},
    {.name = "qwen-xml",
     .layout = CallLayout::tagged,
     .trigger = "<tool_call>",
     .first = "\n<function=",
     .close = "</function>\n</tool_call>",
     .next = "\n<tool_call>\n<function=",
     .shortcut = "<function=",
     .name_close = ">\n",
     .parameters = &qwen_parameters},
    {.name = "llama-3",
     .layout = CallLayout::object,
     .next = "; ",
     .shortcut = "<|python_tag|>",
     .arguments_key = "parameters",
     .parallel = false},
    {.name = "mistral-list",
     .layout = CallLayout::object,
     .trigger = "[TOOL_CALLS]",
     .first = " [",
     .next = ", ",
     .last = "]",
     .writes_ids = true},
    {.name = "mistral-ids",
     .layout = CallLayout::named,
     .trigger = "[TOOL_CALLS]",
     .next = "[TOOL_CALLS]",
     .name_close = "[ARGS]",
     .id_open = "[CALL_ID]",
     .writes_ids = true},
    {.name = "mistral",
     .layout = CallLayout::named,
     .trigger = "[TOOL_CALLS]",
     .next = "[TOOL_CALLS]",
     .name_close = "[ARGS]",
     .id_open = "[CALL_ID]"},
    {.name = "deepseek-r1",
     .layout = CallLayout::named,
     .trigger = "<｜tool▁calls▁begin｜>",
     .first = "<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
     .close = "\n```\n<｜tool▁call▁end｜>",
     .next = "\n<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
     .last = "<｜tool▁calls▁end｜>",
     .name_close = "\n```json\n"},
    {.name = "deepseek-v3.1",
     .layout = CallLayout::named,
     .trigger = "<｜tool▁calls▁begin｜>",
     .first = "<｜tool▁call▁begin｜>",
     .close = "<｜tool▁call▁end｜>",
     .next = "<｜tool▁call▁begin｜>",
     .last = "<｜tool▁calls▁end｜>",
     .name_close = "<｜tool▁sep｜>"},
    {.name = "deepseek-v3.2",
     .layout = CallLayout::tagged,
     .trigger = "<｜DSML｜function_calls>",
     .first = "\n<｜DSML｜invoke name=\"",
     .close = "</｜DSML｜invoke>",
     .next = "\n<｜DSML｜invoke name=\"",
     .last = "\n</｜DSML｜function_calls>",
     .name_close = "\">\n",
     .parameters = &dsml_parameters},
    {.name = "deepseek-v4",
     .layout = CallLayout::tagged,
     .trigger = "<｜DSML｜tool_calls>",
     .first = "\n<｜DSML｜invoke name=\"",
     .close = "</｜DSML｜invoke>",
     .next = "\n<｜DSML｜invoke name=\"",
     .last = "\n</｜DSML｜tool_calls>",
     .name_close = "\">\n",
     .parameters = &dsml_parameters},
    {.name = "gemma-4",
     .layout = CallLayout::named,
     .trigger = "<|tool_call>",
     .first = "call:",
     .close = "<tool_call|>",
     .next = "\n<|tool_call>call:",
     .string_delimiter = "<|\"|>"},
};
inline constexpr const CallSyntax& hermes_calls = call_syntaxes[0];
inline constexpr const CallSyntax& addressed_calls = call_syntaxes[1];

inline constexpr std::string_view white_space = " \t\r\n";

constexpr std::string_view trim_start(std::string_view text, std::string_view bytes = white_space) {
  const size_t start = text.find_first_not_of(bytes);
  return text.substr(start == std::string_view::npos ? text.size() : start);
}

constexpr std::string_view trim_end(std::string_view text) {
  return text.substr(0, text.find_last_not_of(white_space) + 1);
}

// Every syntax can tell where a name made of these ends.
constexpr bool is_name_byte(char byte) {
  return static_cast<uint8_t>(byte) > ' ' && std::string_view("\"<>[]{}`\\").find(byte) == std::string_view::npos;
}

// Where the prompt leaves the reply.
struct Outset {
  enum class Part : uint8_t { undecided, reasoning, content };
  Part part = Part::content;
  bool has_text = false;  // of that part

  constexpr Outset(const ReasoningSyntax* syntax, std::string_view opening) {
    opening = trim_start(opening);
    if (syntax != nullptr) {
      const std::string_view close = syntax == &channels ? harmony::answer : syntax->close;
      if (const size_t at = opening.find(close); at != std::string_view::npos) {
        opening.remove_prefix(at + close.size());
      } else if (opening.starts_with(syntax->open)) {
        part = Part::reasoning;
        opening.remove_prefix(syntax->open.size());
      } else if (opening.empty()) {
        part = Part::undecided;
      }
    }
    has_text = !trim_start(opening).empty();
  }
};

}  // namespace ochre
