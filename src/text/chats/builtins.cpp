#include "text/chats/builtins.h"

#include <algorithm>
#include <format>

namespace ochre {
namespace {

// Only Gemma 4's lists the tools, and some show no calls or later system messages: `adapt_turns` then writes those as
// text.

// A slice tests for a tool response, since `startswith` would be detected without `thinks` too (markers.cpp).
// `thinks` is none, 'may' or 'always', and `tagged` chooses the syntax of calls.
constexpr std::string_view chatml = R"jinja(
{%- set ns = namespace(question=-1) %}
{%- for m in messages if thinks %}
  {%- set is_result = m.content[:15] == '<tool_response>' and m.content.endswith('</tool_response>') %}
  {%- if m.role == 'user' and not is_result %}{% set ns.question = loop.index0 %}{% endif %}
{%- endfor %}
{%- for m in messages %}
  {%- if m.role == 'tool' %}
    {{- '<|im_start|>user' if loop.first or loop.previtem.role != 'tool' }}
    {{- '\n<tool_response>\n' + m.content + '\n</tool_response>' }}
    {{- '<|im_end|>\n' if loop.last or loop.nextitem.role != 'tool' }}
  {%- else %}
    {{- '<|im_start|>' + m.role + '\n' }}
    {%- if thinks and m.role == 'assistant' and loop.index0 > ns.question and (m.reasoning_content or thinks == 'always') %}
      {{- THINK + '\n' + m.reasoning_content | default('') | trim + '\n' + THOUGHT + '\n\n' }}
    {%- endif %}
    {{- m.content }}
    {%- for call in m.tool_calls | default([]) %}
      {{- '\n' if m.content or not loop.first }}
      {%- if tagged %}
        {{- '\n' if m.content and loop.first }}
        {{- '<tool_call>\n<function=' + call.function.name + '>\n' }}
        {%- for key, value in call.function.arguments | items %}
          {{- '<parameter=' + key + '>\n' + (value if value is string else value | tojson) + '\n</parameter>\n' }}
        {%- endfor %}
        {{- '</function>\n</tool_call>' }}
      {%- else %}
        {{- '<tool_call>\n' + {'name': call.function.name, 'arguments': call.function.arguments} | tojson }}
        {{- '\n</tool_call>' }}
      {%- endif %}
    {%- endfor %}
    {{- '<|im_end|>\n' }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<|im_start|>assistant\n' }}
  {%- if thinks and not enable_thinking %}
    {{- THINK + '\n\n' + THOUGHT + '\n\n' }}
  {%- elif thinks == 'always' %}
    {{- THINK + '\n' }}
  {%- endif %}
{%- endif %})jinja";

constexpr std::string_view llama3 = R"jinja(
{{- bos_token }}
{%- for m in messages %}
  {{- '<|start_header_id|>' + ('ipython' if m.role == 'tool' else m.role) + '<|end_header_id|>\n\n' }}
  {%- if m.tool_calls %}
    {{- {'name': m.tool_calls[0].function.name, 'parameters': m.tool_calls[0].function.arguments} | tojson }}
  {%- else %}
    {{- m.content | trim }}
  {%- endif %}
  {{- '<|eot_id|>' }}
{%- endfor %}
{{- '<|start_header_id|>assistant<|end_header_id|>\n\n' if add_generation_prompt }})jinja";

// For the formats in which the first question carries the system message. A conversation gets a question if it is
// refused without one.
constexpr std::string_view first_question = R"jinja(
{{- raise_exception('a user message is needed') if not messages | selectattr('role', 'eq', 'user') | list }}
{%- set first = namespace(system=messages[0].content if messages[0].role == 'system' else '') %})jinja";

constexpr std::string_view llama2 = R"jinja(
{%- for m in messages %}
  {%- if m.role == 'user' %}
    {{- bos_token + '[INST] ' }}
    {{- '<<SYS>>\n' + first.system + '\n<</SYS>>\n\n' if first.system }}{% set first.system = '' %}
    {{- m.content | trim + ' [/INST]' }}
  {%- elif m.role == 'assistant' %}
    {{- ' ' + m.content | trim + ' ' + eos_token }}
  {%- endif %}
{%- endfor %})jinja";

// `space` follows the markers in the vocabularies before Tekken.
constexpr std::string_view mistral = R"jinja(
{{- bos_token }}
{%- for m in messages %}
  {%- if m.role == 'system' and has_system %}
    {{- '[SYSTEM_PROMPT]' + space + m.content + '[/SYSTEM_PROMPT]' }}
  {%- elif m.role == 'user' %}
    {{- '[INST]' + space }}{{ first.system + '\n\n' if first.system and not has_system }}{% set first.system = '' %}
    {{- m.content + '[/INST]' }}
  {%- elif m.role == 'assistant' %}
    {{- space + m.content }}
    {%- for call in m.tool_calls | default([]) if has_calls %}
      {{- '[TOOL_CALLS]' + call.function.name + '[ARGS]' + call.function.arguments | tojson }}
    {%- endfor %}
    {{- eos_token }}
  {%- elif m.role == 'tool' and has_calls %}
    {{- '[TOOL_RESULTS]' + m.content + '[/TOOL_RESULTS]' }}
  {%- endif %}
{%- endfor %})jinja";

constexpr std::string_view gemma = R"jinja(
{{- bos_token }}
{%- for m in messages if m.role in ('user', 'assistant') %}
  {%- if m.role == 'user' %}
    {{- '<start_of_turn>user\n' }}{{ first.system + '\n\n' if first.system }}{% set first.system = '' %}
  {%- else %}
    {{- '<start_of_turn>model\n' }}
  {%- endif %}
  {{- m.content | trim + '<end_of_turn>\n' }}
{%- endfor %}
{{- '<start_of_turn>model\n' if add_generation_prompt }})jinja";

// Calls and their results stand inside the model's turn. Declarations spell JSON Schema's types in upper case.
constexpr std::string_view gemma4 = R"jinja(
{%- macro write(value, is_schema=false) %}
  {%- if value is string %}
    {{- '<|"|>' + value + '<|"|>' }}
  {%- elif value is mapping %}
    {{- '{' }}
    {%- for key, item in value | dictsort %}
      {{- key + ':' + write(item | upper if is_schema and key == 'type' and item is string else item, is_schema) }}
      {{- ',' if not loop.last }}
    {%- endfor %}
    {{- '}' }}
  {%- elif value is sequence %}
    {{- '[' }}{% for item in value %}{{ write(item, is_schema) }}{{ ',' if not loop.last }}{% endfor %}{{ ']' }}
  {%- else %}
    {{- value | tojson }}
  {%- endif %}
{%- endmacro %}
{{- bos_token }}
{%- set has_system = messages[0].role == 'system' %}
{%- if has_system or enable_thinking or tools %}
  {{- '<|turn>system\n' }}{{ '<|think|>\n' if enable_thinking }}{{ messages[0].content | trim if has_system }}
  {%- for f in tools | default([]) | map(attribute='function') %}
    {{- '<|tool>declaration:' + f.name + write({'description': f.description, 'parameters': f.parameters}, true) }}
    {{- '<tool|>' }}
  {%- endfor %}
  {{- '<turn|>\n' }}
{%- endif %}
{%- set ns = namespace(question=-1) %}
{%- for m in messages %}{% if m.role == 'user' %}{% set ns.question = loop.index0 %}{% endif %}{% endfor %}
{%- for m in messages %}
  {%- set follows_result = not loop.first and loop.previtem.role == 'tool' %}
  {%- if m.role == 'user' %}
    {{- '<turn|>\n' if follows_result }}{{ '<|turn>user\n' + m.content | trim + '<turn|>\n' }}
  {%- elif m.role == 'tool' %}
    {{- '<|tool_response>response:' + m.name + write({'value': m.content}) + '<tool_response|>' }}
  {%- elif m.role == 'assistant' %}
    {{- '<|turn>model\n' if not follows_result }}
    {%- if m.tool_calls and m.reasoning_content and loop.index0 > ns.question %}
      {{- '<|channel>thought\n' + m.reasoning_content + '\n<channel|>' }}
    {%- endif %}
    {{- m.content.split('<channel|>')[-1] | trim }}
    {%- for call in m.tool_calls | default([]) %}
      {{- '<|tool_call>call:' + call.function.name + write(call.function.arguments) + '<tool_call|>' }}
    {%- endfor %}
    {{- '<turn|>\n' if not m.tool_calls }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt and messages[-1].role != 'tool' %}
  {{- '<|turn>model\n' }}{{ '<|channel>thought\n<channel|>' if is_large and not enable_thinking }}
{%- endif %})jinja";

constexpr std::string_view deepseek2 = R"jinja(
{{- bos_token }}
{%- for m in messages %}
  {%- if m.role == 'system' %}
    {{- m.content + '\n\n' }}
  {%- elif m.role == 'user' %}
    {{- 'User: ' + m.content + '\n\n' }}
  {%- elif m.role == 'assistant' %}
    {{- 'Assistant: ' + m.content + eos_token }}
  {%- endif %}
{%- endfor %}
{{- 'Assistant:' if add_generation_prompt }})jinja";

constexpr std::string_view deepseek3 = R"jinja(
{{- bos_token }}{{ messages[0].content if messages[0].role == 'system' }}
{%- for m in messages %}
  {%- if m.role == 'user' %}
    {{- '<｜User｜>' + m.content }}
  {%- elif m.role == 'assistant' %}
    {{- '<｜Assistant｜>' + m.content.split('</think>')[-1] + '<｜end▁of▁sentence｜>' }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<｜Assistant｜>' }}{{ '<think>\n\n</think>\n\n' if not enable_thinking }}
{%- endif %})jinja";

// The system message is the fixed one that the harmony format prescribes.
constexpr std::string_view gpt_oss = R"jinja(
{{- '<|start|>system<|message|>You are ChatGPT, a large language model trained by OpenAI.\n' }}
{{- 'Knowledge cutoff: 2024-06\nCurrent date: ' + strftime_now('%Y-%m-%d') }}
{{- '\n\nReasoning: ' + reasoning_effort | default('medium') }}
{{- '\n\n# Valid channels: analysis, commentary, final. Channel must be included for every message.<|end|>' }}
{%- for m in messages %}
  {%- if m.role in ('system', 'developer') %}
    {{- '<|start|>developer<|message|># Instructions\n\n' + m.content + '\n\n<|end|>' }}
  {%- elif m.role == 'user' %}
    {{- '<|start|>user<|message|>' + m.content + '<|end|>' }}
  {%- elif m.role == 'tool' %}
    {{- '<|start|>functions.' + m.name + ' to=assistant<|channel|>commentary<|message|>' + m.content + '<|end|>' }}
  {%- elif m.tool_calls %}
    {{- '<|start|>assistant<|channel|>analysis<|message|>' + m.thinking + '<|end|>' if m.thinking }}
    {{- '<|start|>assistant to=functions.' + m.tool_calls[0].function.name + '<|channel|>commentary json<|message|>' }}
    {{- m.tool_calls[0].function.arguments | tojson + '<|call|>' }}
  {%- else %}
    {{- '<|start|>assistant<|channel|>final<|message|>' + m.content + '<|end|>' }}
  {%- endif %}
{%- endfor %}
{{- '<|start|>assistant' if add_generation_prompt }})jinja";

constexpr std::string_view role_tags = R"jinja(
{%- for m in messages if m.role != 'tool' %}
  {{- '<|' + m.role + '|>\n' + m.content + end + '\n' }}
{%- endfor %}
{{- '<|assistant|>\n' if add_generation_prompt }})jinja";

struct Builtin {
  std::string_view name;  // llama.cpp's or Ollama's, where they have one
  std::string_view body;
  std::string_view settings;  // the variables that the body reads
};

// A template that spells the tags is taken to reason, so only those that do may spell them.
constexpr Builtin builtins[] = {
    {"chatml", chatml},
    {"qwen3", chatml, "{% set thinks, THINK, THOUGHT = 'may', '<think>', '</think>' %}"},
    {"qwen3-coder", chatml, "{% set tagged = true %}"},
    {"qwen3.5", chatml, "{% set thinks, THINK, THOUGHT, tagged = 'always', '<think>', '</think>', true %}"},
    {"llama2", llama2},
    {"llama3", llama3},
    {"mistral-v3", mistral, "{% set space = ' ' %}"},
    {"mistral-v3-tekken", mistral, "{% set space = '' %}"},
    {"mistral-v7", mistral, "{% set space, has_system = ' ', true %}"},
    {"mistral-v7-tekken", mistral, "{% set space, has_system = '', true %}"},
    {"ministral3", mistral, "{% set space, has_system, has_calls = '', true, true %}"},
    {"gemma", gemma},
    {"gemma4", gemma4},
    {"gemma4-large", gemma4, "{% set is_large = true %}"},
    {"deepseek2", deepseek2},
    {"deepseek3", deepseek3},
    {"gpt-oss", gpt_oss},
    {"phi3", role_tags, "{% set end = '<|end|>' %}"},
    {"zephyr", role_tags, "{% set end = eos_token %}"},
};

// A model that was tuned to another format keeps its base's tokens too, so the later formats come first.
std::string_view family_of(const gguf::Metadata& metadata, const std::optional<std::string>& foreign) {
  const auto tokens = metadata.texts("tokenizer.ggml.tokens");
  const auto is_token = [&](std::string_view marker) { return std::ranges::find(tokens, marker) != tokens.end(); };
  const auto has = [&](std::string_view marker) {
    return foreign ? foreign->find(marker) != std::string::npos : is_token(marker);
  };
  const std::string architecture = metadata.text("general.architecture", "");
  const bool is_tekken = metadata.text("tokenizer.ggml.model", "") == "gpt2";
  if (has("<|channel|>") || (!foreign && (architecture == "gpt-oss" || architecture == "gptoss"))) return "gpt-oss";
  if (has("<｜Assistant｜>")) return "deepseek3";
  if (has("<|im_start|>")) return architecture.starts_with("qwen35") ? "qwen3.5" : has("<think>") ? "qwen3" : "chatml";
  if (has("<|turn>")) return "gemma4";
  if (has("<start_of_turn>")) return "gemma";
  if (has("<|start_header_id|>")) return "llama3";
  if (has("[SYSTEM_PROMPT]")) return is_token("[ARGS]") ? "ministral3" : is_tekken ? "mistral-v7-tekken" : "mistral-v7";
  if (has("<<SYS>>")) return "llama2";
  if (has("[INST]")) return is_tekken ? "mistral-v3-tekken" : "mistral-v3";
  if (has("<|assistant|>")) return has("<|end|>") ? "phi3" : "zephyr";
  return architecture == "deepseek2" && foreign && has("Assistant:") ? "deepseek2" : "";
}

}  // namespace

std::optional<TemplateSource> builtin_template(std::string_view name) {
  const auto* found = std::ranges::find(builtins, name, &Builtin::name);
  if (found == std::end(builtins)) return std::nullopt;
  const std::string_view opening = found->body.find("first.system") == std::string_view::npos ? "" : first_question;
  return TemplateSource{std::format("{}{}{}", found->settings, opening, found->body),
                        std::format("built-in template {}", name), true};
}

std::string builtin_template_names() {
  std::string names;
  for (const Builtin& builtin : builtins) names += std::format("{}{}", names.empty() ? "" : ", ", builtin.name);
  return names;
}

std::optional<TemplateSource> find_template(const gguf::Metadata& metadata, const TemplateHint& hint) {
  constexpr std::string_view key = "tokenizer.chat_template";
  if (std::string own = metadata.text(key, ""); !own.empty()) {
    return TemplateSource{std::move(own), std::format("{}: {}", metadata.origin, key)};
  }
  if (auto named = builtin_template(hint.family)) return named;
  return builtin_template(family_of(metadata, hint.family.empty() ? hint.foreign : std::nullopt));
}

}  // namespace ochre
