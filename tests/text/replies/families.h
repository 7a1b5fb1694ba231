#pragma once

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <format>
#include <ostream>
#include <string>
#include <vector>

#include "base/error.h"
#include "text/chat.h"
#include "text/grammar/grammar.h"
#include "text/replies/syntax.h"

namespace ochre {

using Json = nlohmann::ordered_json;

inline void PrintTo(const Reply& reply, std::ostream* out) {
  *out << std::format("reasoning '{}', content '{}'", reply.reasoning, reply.content);
  for (const ToolCall& call : reply.calls) *out << std::format(", call {}#{} '{}'", call.name, call.id, call.arguments);
}

// Some markers of each family as control tokens, and one token for each byte.
inline const Tokenizer& vocabulary() {
  static const Tokenizer tokenizer = [] {
    constexpr int64_t normal = 1, unknown = 2, control = 3, byte = 6;
    std::vector<std::string> tokens = {"<unk>",
                                       "<s>",
                                       "</s>",
                                       "<|user|>",
                                       "<|assistant|>",
                                       "<|system|>",
                                       "<|python_tag|>",
                                       "[THINK]",
                                       "[/THINK]",
                                       "[ARGS]",
                                       "[TOOL_CALLS]",
                                       "[CALL_ID]",
                                       "｜DSML｜",
                                       "<｜tool▁sep｜>",
                                       "<|start|>",
                                       "<|end|>",
                                       "<|return|>",
                                       "<|call|>",
                                       "<|channel|>",
                                       "<|constrain|>",
                                       "<|message|>",
                                       "<|im_end|>",
                                       "<|eot_id|>",
                                       "<｜end▁of▁sentence｜>",
                                       "<｜tool▁calls▁begin｜>",
                                       "<｜tool▁calls▁end｜>",
                                       "<｜tool▁call▁begin｜>",
                                       "<｜tool▁call▁end｜>",
                                       "<|channel>",
                                       "<channel|>",
                                       "<|\"|>"};
    std::vector<int64_t> types(tokens.size(), control);
    types[0] = unknown;
    for (int i = 0; i < 256; ++i) tokens.push_back(std::format("<0x{:02X}>", i));
    types.resize(tokens.size(), byte);
    tokens.emplace_back("▁");
    types.push_back(normal);
    return Tokenizer({"vocabulary",
                      {{"tokenizer.ggml.model", gguf::Value::text("llama")},
                       {"tokenizer.ggml.tokens", gguf::Value::texts(tokens)},
                       {"tokenizer.ggml.token_type", gguf::Value::i32s(types)},
                       {"tokenizer.ggml.add_space_prefix", gguf::Value::boolean(false)},
                       {"tokenizer.ggml.add_bos_token", gguf::Value::boolean(false)}}});
  }();
  return tokenizer;
}

inline ReplyFormat format_named(std::string_view name) {
  const ReasoningSyntax* reasoning = name == "gpt-oss"             ? &channels
                                     : name == "gemma-4"           ? &thought_channel
                                     : name.starts_with("mistral") ? &think_brackets
                                                                   : &think_tags;
  return {std::ranges::find(call_syntaxes, name, &CallSyntax::name), reasoning, vocabulary()};
}

inline const Json& tools() {
  static const Json list = Json::parse(R"([
    {"type": "function", "function": {"name": "forecast", "description": "The weather", "parameters": {
      "type": "object", "required": ["city"], "properties": {
        "city": {"type": "string", "description": "Its name"},
        "days": {"type": "integer", "description": "How far ahead"},
        "zip": {"type": "string", "description": "Its code"},
        "unit": {"type": "string", "description": "Scale", "enum": ["C", "F"]},
        "wind": {"type": "boolean", "description": "With wind"},
        "hours": {"type": "array", "description": "Which", "items": {"type": "number"}}}}}},
    {"type": "function", "function": {"name": "now"}}])");
  return list;
}

inline ReplyRules with_tools(std::string opening = "") {
  ReplyRules rules;
  rules.tools = tools();
  rules.opening = std::move(opening);
  return rules;
}

inline Reply parse(const ReplyFormat& format, const ReplyRules& rules, std::string_view text) {
  ReplyParser parser(format, rules);
  parser.push(text);
  parser.finish();
  return parser.reply();
}

inline std::shared_ptr<Grammar> compile_grammar(const ReplyFormat& format, const ReplyRules& rules) {
  static const auto trie = std::make_shared<const TokenTrie>(vocabulary(), vocabulary().size());
  const std::string gbnf = format.grammar(rules);
  return gbnf.empty() ? nullptr : std::make_shared<Grammar>(gbnf, trie, format.markers());
}

// Whether a model that is held to the grammar, if there is one, could write this, and end.
inline bool allows(const std::shared_ptr<Grammar>& grammar, std::string_view text) {
  if (!grammar) return true;
  Constraint constraint(grammar);
  for (const Token token : vocabulary().encode(text)) {
    if (!constraint.accept(token)) return false;
  }
  return constraint.complete();
}

inline bool allows(const ReplyFormat& format, const ReplyRules& rules, std::string_view text) {
  return allows(compile_grammar(format, rules), text);
}

template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

// A small template with the syntax and the demands of one family's published one.
struct Family {
  std::string format, source;
};

inline std::vector<Family> families() {
  const std::string definitions = "{% if tools %}<|system|>{{ tools | tojson }}</s>{% endif %}";
  const std::string first_system_only =
      "{% for m in messages[1:] if m.role == 'system' %}{{ raise_exception('a late system message') }}{% endfor %}"
      "{% if not messages | selectattr('role', 'eq', 'user') | list %}{{ raise_exception('no question') }}{% endif %}";
  const std::string one_call =
      "{% for m in messages if m.tool_calls | length > 1 %}{{ raise_exception('several calls') }}{% endfor %}";
  const std::string alternating =
      "{% for m in messages if m.role in ['user', 'assistant'] and not m.tool_calls %}"
      "{{ raise_exception('must alternate') if (m.role == 'user') != (loop.index0 is even) }}"
      "{{ raise_exception('an empty answer') if m.role == 'assistant' and not m.content }}{% endfor %}";
  const std::string short_ids =
      "{% for m in messages %}{{ raise_exception('a bad id') if m.role == 'tool' and m.tool_call_id | length != 9 }}"
      "{% for c in m.tool_calls %}{{ raise_exception('a bad id') if c.id | length != 9 }}{% endfor %}{% endfor %}";
  const std::string think = "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}";

  // `call` sees the call as c, and its function as f.
  const auto turns = [](const std::string& before, const std::string& call, const std::string& after = "",
                        const std::string& opening = "") {
    return "{% for m in messages %}<|{{ m.role }}|>" + before + "{% for c in m.tool_calls %}{% set f = c.function %}" +
           call + "{% endfor %}{% if m.tool_calls %}" + after +
           "{% endif %}</s>{% endfor %}{% if add_generation_prompt %}<|assistant|>" + opening + "{% endif %}";
  };
  const std::string content = "{{ m.content }}", arguments = "{{ f.arguments | tojson }}";
  const auto dsml = [&](const std::string& block) {
    return definitions +
           turns(think + content + "{% if m.tool_calls %}<｜DSML｜" + block + ">\n{% endif %}",
                 "<｜DSML｜invoke name=\"{{ f.name }}\">\n{% for k, v in f.arguments.items() %}<｜DSML｜parameter "
                 "name=\"{{ k }}\" string=\"{{ (v is string) | tojson }}\">{{ v if v is string else v | tojson }}"
                 "</｜DSML｜parameter>\n{% endfor %}</｜DSML｜invoke>\n",
                 "</｜DSML｜" + block + ">", "<think>");
  };
  const std::string deepseek_start = think + content + "{{ '<｜tool▁calls▁begin｜>' if m.tool_calls }}";
  return {
      {"hermes", definitions + turns(think + content, "{{ '\n' }}<tool_call>\n{{ f | tojson }}\n</tool_call>")},
      {"hermes",
       "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}</s>{% endfor %}"
       "{{ '<|assistant|>' if add_generation_prompt }}"},
      {"qwen-xml", first_system_only + definitions +
                       turns(think + content,
                             "{{ '\n' }}<tool_call>\n<function={{ f.name }}>\n{% for k, v in f.arguments | items %}"
                             "<parameter={{ k }}>\n{{ v }}\n</parameter>\n{% endfor %}</function>\n</tool_call>",
                             "", "<think>{{ '' if enable_thinking else '</think>' }}")},
      {"llama-3", one_call + definitions +
                      turns("{{ m.content if not m.tool_calls }}",
                            R"({"name": "{{ f.name }}", "parameters": )" + arguments + "}")},
      {"mistral-list", first_system_only + alternating + short_ids + definitions +
                           turns(content + "{{ '[TOOL_CALLS][' if m.tool_calls }}",
                                 "{{ dict(name=f.name, arguments=f.arguments, id=c.id) | tojson }}"
                                 "{{ ', ' if not loop.last }}",
                                 "]")},
      {"mistral-ids", alternating + short_ids + definitions +
                          turns(content, "[TOOL_CALLS]{{ f.name }}[CALL_ID]{{ c.id }}[ARGS]" + arguments)},
      {"mistral", first_system_only + alternating + definitions +
                      turns("{% if m.content is string %}{{ m.content }}{% else %}{% for p in m.content %}"
                            "{{ p.text if p.type == 'text' else '[THINK]' + p.thinking + '[/THINK]' }}"
                            "{% endfor %}{% endif %}",
                            "[TOOL_CALLS]{{ f.name }}[ARGS]" + arguments)},
      {"deepseek-r1", "{% for m in messages if m.content %}{% set _ = m.update(tool_calls=[]) %}{% endfor %}" +
                          turns(deepseek_start,
                                "<｜tool▁call▁begin｜>function<｜tool▁sep｜>{{ f.name }}\n```json\n"
                                "{{ '' + f.arguments }}\n```<｜tool▁call▁end｜>",
                                "<｜tool▁calls▁end｜>", "<think>")},
      {"deepseek-v3.1",
       turns(deepseek_start, "<｜tool▁call▁begin｜>{{ f.name }}<｜tool▁sep｜>" + arguments + "<｜tool▁call▁end｜>",
             "<｜tool▁calls▁end｜>", "<think>")},
      {"deepseek-v3.2", dsml("function_calls")},
      {"deepseek-v4", dsml("tool_calls")},
      {"gpt-oss",
       definitions +
           "{% for m in messages %}{% if m.role != 'assistant' %}"
           "<|start|>{{ m.role }}<|message|>{{ m.content }}<|end|>{% continue %}{% endif %}"
           "{{ raise_exception('a header') if '<|channel|>final<|message|>' in m.content }}"
           "{{ raise_exception('both') if m.tool_calls and m.content and m.thinking }}"
           "{% if m.thinking %}<|start|>assistant<|channel|>analysis<|message|>{{ m.thinking }}<|end|>{% endif %}"
           "{% if m.tool_calls %}{% set f = m.tool_calls[0].function %}"
           "<|start|>assistant to=functions.{{ f.name }}<|channel|>commentary json<|message|>" +
           arguments +
           "<|call|>{% else %}<|start|>assistant<|channel|>final<|message|>{{ m.content }}<|return|>{% endif %}"
           "{% endfor %}{{ '<|start|>assistant' if add_generation_prompt }}"},
      {"gemma-4",
       "{% macro show(v) %}{% if v is string %}<|\"|>{{ v }}<|\"|>{% elif v is mapping %}{{ '{' }}"
       "{% for k in v %}{{ k }}:{{ show(v[k]) }}{{ ',' if not loop.last }}{% endfor %}}{% elif v is sequence %}"
       "[{% for x in v %}{{ show(x) }}{{ ',' if not loop.last }}{% endfor %}]{% else %}{{ v | tojson }}{% endif %}"
       "{% endmacro %}" +
           definitions +
           turns("{% if m.reasoning_content %}<|channel>thought\n{{ m.reasoning_content }}<channel|>{% endif %}" +
                     content,
                 "<|tool_call>call:{{ f.name }}{{ show(f.arguments) }}<tool_call|>")},
  };
}

}  // namespace ochre
