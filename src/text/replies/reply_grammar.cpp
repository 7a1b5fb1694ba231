#include <algorithm>
#include <functional>
#include <map>

#include "base/error.h"
#include "text/grammar/regex.h"
#include "text/grammar/schema.h"
#include "text/replies/reply.h"
#include "text/replies/syntax.h"
#include "text/replies/tools.h"

namespace ochre {
namespace {

using Json = nlohmann::ordered_json;
using Expressions = std::vector<std::string>;

// A byte of GBNF is about one element of the parsed grammar, and one tool must not exhaust the limit on those.
constexpr size_t max_optional_tool_bytes = size_t{3} << 19;
// Bounds the work of compiling tools one by one, in multiples of the limits on one grammar.
constexpr double max_measured_budget_usage = 4;

std::string literal(std::string_view text) {
  return text.empty() ? "" : GrammarBuilder::literal(text);
}

std::string joined(const Expressions& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (!part.empty()) text.append(text.empty() ? "" : separator).append(part);
  }
  return text.empty() ? "" : "(" + text + ")";
}

// These three leave out empty expressions.
std::string sequence(const Expressions& parts) {
  return joined(parts, " ");
}

std::string one_of(const Expressions& parts) {
  return joined(parts, " | ");
}

std::string repeated(const std::string& part, std::string_view times) {
  return part.empty() ? "" : "(" + part + ")" + std::string(times);
}

// The grammar of one request's reply.
class ReplyGrammar {
 public:
  ReplyGrammar(const ReplyFormat& format, const ReplyRules& rules, std::span<const Tool> tools)
      : calls_(format.call_syntax()),
        reasoning_(format.reasoning_syntax()),
        rules_(rules),
        tools_(tools),
        outset_(reasoning_, rules.opening) {}

  // Compiles the strict tools and the content, whose errors are the request's.
  void compile_strict_schemas() {
    if (!is_free() && !must_call()) {
      content_ = rules_.schema ? builder_.json(*rules_.schema, Strictness::refuse) : builder_.embed(rules_.gbnf);
    }
    if (!may_call()) return;
    for (const Tool& tool : tools_) {
      if (tool.strict) compile_tool(tool);
    }
  }

  // The arguments of a tool that is never compiled may be any object.
  void compile_any_arguments() { any_arguments_ = write_arguments(Json::object(), Strictness::relax); }

  void compile_tool(const Tool& tool) {
    const size_t byte_count = builder_.get_byte_count();
    try {
      arguments_[&tool] = write_arguments(tool.parameters, tool.strict ? Strictness::refuse : Strictness::relax);
    } catch (const Error& error) {
      throw Error("tools: the parameters of '{}': {}", tool.name, error.what());
    }
    if (!tool.strict && builder_.get_byte_count() - byte_count > max_optional_tool_bytes) {
      throw Error("tools: the grammar of '{}' exceeds {} bytes", tool.name, max_optional_tool_bytes);
    }
  }

  double get_budget_usage() const { return builder_.get_budget_usage(); }
  std::string text() { return builder_.finish(reasoning_ == &channels ? messages() : reasoning_and_answer()); }

 private:
  bool must_call() const { return rules_.choice == ToolChoice::required; }
  bool may_call() const { return !tools_.empty() && rules_.choice != ToolChoice::none; }
  bool is_free() const { return !must_call() && !rules_.schema && rules_.gbnf.empty(); }

  bool has_strict_call() const { return may_call() && std::ranges::any_of(tools_, &Tool::strict); }

  std::string write_arguments(const Json& schema, Strictness strictness) {
    return builder_.write_arguments(schema, {calls_->parameters, calls_->string_delimiter}, strictness);
  }

  const std::string& get_arguments(const Tool& tool) const {
    const auto found = arguments_.find(&tool);
    return found == arguments_.end() ? any_arguments_ : found->second;
  }

  // Text in which the parser finds neither a call nor `marker`.
  std::string write_text_without_calls(std::string_view marker = {}) {
    std::vector<std::string> patterns;
    for (const std::string_view text : {marker, calls_->trigger, calls_->shortcut}) {
      if (!text.empty()) patterns.push_back(gbnf::escape_pattern(text));
    }
    if (calls_->trigger.empty() && marker.empty()) {
      std::string names;
      for (const Tool& tool : tools_) {
        if (tool.strict) names += (names.empty() ? "" : "|") + gbnf::escape_pattern(tool.name);
      }
      patterns.push_back(std::format(R"re(^\s*\{{\s*"name"\s*:\s*"({})")re", names));
    }
    return builder_.write_text_excluding(patterns);
  }

  // Calls after the trigger or the shortcut.
  std::string write_marked_calls() {
    const std::string opening =
        calls_->trigger.empty() ? "" : sequence({literal(calls_->trigger), words(calls_->first)});
    return sequence({one_of({opening, literal(calls_->shortcut)}), run_of_calls()});
  }

  std::string write_answer() {
    const std::string calls = may_call() ? sequence({words(calls_->first), run_of_calls()}) : "";
    const std::string leading_calls = may_call() ? sequence({builder_.space(), literal(calls_->trigger), calls}) : "";
    if (!is_free()) return one_of({content_, leading_calls});
    // A strict tool's schema must also hold in the other forms that the parser reads as a call.
    if (has_strict_call()) {
      return one_of({sequence({write_text_without_calls(), repeated(write_marked_calls(), "?")}),
                     calls_->trigger.empty() ? leading_calls : ""});
    }
    return one_of({builder_.text_without(calls_->trigger),
                   may_call() ? sequence({builder_.text_through(calls_->trigger), calls}) : ""});
  }

  // What follows the opening marker of the reasoning. The parser finds calls at the end of unclosed reasoning.
  std::string write_reasoning(const std::string& answer) {
    const std::string_view close = reasoning_->close;
    const std::string after_close = sequence({is_free() ? "" : R"("\n"{0,2})", answer});
    if (may_call() && !reasoning_->open_token.empty()) {
      const std::string ending = one_of({sequence({literal(close), after_close}), write_marked_calls()});
      return sequence({write_text_without_calls(close), repeated(ending, is_free() ? "?" : "")});
    }
    std::string closed = sequence({builder_.text_through(close), after_close});
    if (!is_free()) return closed;
    if (!has_strict_call()) return one_of({closed, builder_.text_without(close)});
    return one_of(
        {closed, write_text_without_calls(close), sequence({builder_.text_without(close), write_marked_calls()})});
  }

  std::string reasoning_and_answer() {
    if (outset_.part == Outset::Part::content) return write_answer();
    const std::string answer = builder_.rule(write_answer());
    std::string reasoning = write_reasoning(answer);
    if (outset_.part == Outset::Part::reasoning) return reasoning;
    return one_of({sequence({literal(reasoning_->open), reasoning}), answer});
  }

  // gpt-oss: reasoning, perhaps a remark, and then the answer or one call.
  std::string messages() {
    const std::string start = literal(harmony::start), message = literal(harmony::message);
    const std::string ended = sequence({builder_.text_through(channels.close), start});
    const std::string text = must_call() ? "" : is_free() ? builder_.text_without(channels.close) : content_;
    const std::string type = builder_.rule(std::format(R"((" json" | " "? {} "json")?)", literal(harmony::constrain)));
    const std::string commentary = literal("<|channel|>commentary");
    const std::string channel = builder_.rule(one_of({commentary, literal("<|channel|>analysis")}));

    Expressions channel_first, recipient_first;
    for (const Tool& tool : may_call() ? tools_ : std::span<const Tool>()) {
      const std::string rest = builder_.rule(sequence({type, message, get_arguments(tool)}));
      channel_first.push_back(sequence({literal(tool.name), rest}));
      recipient_first.push_back(sequence({literal(tool.name), channel, rest}));
    }
    const std::string to = literal(" " + std::string(harmony::recipient));
    const std::string call =
        may_call() ? one_of({sequence({channel, to, one_of(channel_first)}), sequence({to, one_of(recipient_first)})})
                   : "";
    if (outset_.part == Outset::Part::content) {
      return must_call() ? sequence({literal(channels.close), start, call}) : text;
    }
    const std::string answer = must_call() ? "" : sequence({literal("<|channel|>final"), type, message, text});
    const std::string thought =
        outset_.part == Outset::Part::reasoning ? ended : repeated(sequence({literal(channels.open), ended}), "?");
    const std::string remark = is_free() ? repeated(sequence({commentary, message, ended}), "?") : "";
    return sequence({thought, remark, one_of({answer, call})});
  }

  // A part of a syntax, in which white space stands for any.
  std::string words(std::string_view pattern) {
    Expressions parts;
    while (!pattern.empty()) {
      const size_t length = std::min(pattern.find_first_of(white_space), pattern.size());
      parts.push_back(length == 0 ? builder_.space() : literal(pattern.substr(0, length)));
      pattern = length == 0 ? trim_start(pattern) : pattern.substr(length);
    }
    return sequence(parts);
  }

  // What follows the trigger and `first`.
  std::string run_of_calls() {
    const std::string call = builder_.rule(sequence({one_call(), words(calls_->close)}));
    const bool several = rules_.parallel && calls_->parallel && rules_.only_tool.empty();
    return sequence({call, several ? repeated(sequence({words(calls_->next), call}), "*") : "", words(calls_->last),
                     repeated(literal("\n"), "?")});
  }

  std::string one_call() {
    const std::string id = calls_->writes_ids ? "[a-zA-Z0-9]{9}" : "";
    const bool is_object = calls_->layout == CallLayout::object;
    std::string after_name = is_object
                                 ? words(std::format(R"(" , "{}" : )", calls_->arguments_key))
                                 : sequence({id.empty() ? "" : repeated(sequence({literal(calls_->id_open), id}), "?"),
                                             words(calls_->name_close)});
    if (!after_name.empty()) after_name = builder_.rule(after_name);
    Expressions each;
    for (const Tool& tool : tools_) each.push_back(sequence({literal(tool.name), after_name, get_arguments(tool)}));
    if (!is_object) return one_of(each);
    const std::string id_member =
        id.empty() ? "" : repeated(sequence({words(R"(, "id" : ")"), id, literal("\"")}), "?");
    return sequence({words(R"({ "name" : ")"), one_of(each), id_member, words(" }")});
  }

  const CallSyntax* calls_;
  const ReasoningSyntax* reasoning_;
  const ReplyRules& rules_;
  std::span<const Tool> tools_;
  Outset outset_;
  GrammarBuilder builder_;
  std::string content_, any_arguments_;
  std::map<const Tool*, std::string> arguments_;
};

using GrammarFactory = std::function<ReplyGrammar()>;

// Compiles each tool alone, removes those that fail, and sorts the rest by their cost.
void sort_tools_by_cost(const GrammarFactory& create_grammar, std::vector<const Tool*>& tools) {
  std::map<const Tool*, double> costs;
  double total_cost = 0;
  for (const Tool* tool : tools) {
    if (total_cost > max_measured_budget_usage) {
      costs[tool] = 1;
      continue;
    }
    ReplyGrammar grammar = create_grammar();
    try {
      grammar.compile_tool(*tool);
      costs[tool] = grammar.get_budget_usage();
    } catch (const Error&) {
      costs.erase(tool);
    }
    total_cost += grammar.get_budget_usage();
  }
  std::erase_if(tools, [&](const Tool* tool) { return !costs.contains(tool); });
  std::ranges::stable_sort(tools, {}, [&](const Tool* tool) { return costs.at(tool); });
}

// Clients send whatever schemas their plug-ins have, so a tool that is not strict never causes an error. All schemas
// share the limits on one grammar. If `optional_tools` exceed them, only the costliest lose their schemas.
std::string compile_reply_grammar(const GrammarFactory& create_grammar, std::vector<const Tool*> optional_tools) {
  for (bool is_sorted = false;; is_sorted = true) {
    ReplyGrammar grammar = create_grammar();
    if (is_sorted) grammar.compile_any_arguments();
    grammar.compile_strict_schemas();
    size_t compiled_count = 0;
    try {
      for (; compiled_count < optional_tools.size(); ++compiled_count)
        grammar.compile_tool(*optional_tools[compiled_count]);
      if (is_sorted || optional_tools.size() <= 1 || grammar.get_budget_usage() <= 1) return grammar.text();
    } catch (const Error&) {
      if (optional_tools.empty()) throw;
    }
    if (!is_sorted) {
      sort_tools_by_cost(create_grammar, optional_tools);
    } else {
      // If every tool compiled, the rules around the calls did not fit.
      optional_tools.resize(compiled_count < optional_tools.size() ? compiled_count : compiled_count / 2);
    }
  }
}

}  // namespace

std::string ReplyFormat::grammar(const ReplyRules& rules) const {
  if (rules.schema && !rules.gbnf.empty()) throw Error("grammar: cannot be combined with a JSON schema; give one");
  std::vector<Tool> tools = read_tools(rules.tools);
  const bool must_call = rules.choice == ToolChoice::required;
  if (must_call && tools.empty()) throw Error("tool_choice: a call is required, and there are no tools; give some");
  if (must_call && calls_ == nullptr) throw Error("tool_choice: a call is required, and this model cannot make one");
  if (must_call && !rules.only_tool.empty()) {
    std::erase_if(tools, [&](const Tool& tool) { return tool.name != rules.only_tool; });
    if (tools.empty()) throw Error("tool_choice: none of the tools is named '{}'", rules.only_tool);
  }
  if (calls_ == nullptr) tools.clear();
  if (!must_call && !rules.schema && rules.gbnf.empty()) {
    if (tools.empty()) return {};
    // Without a trigger, nothing tells a call from an answer in JSON until it names a tool.
    const bool has_strict_call = rules.choice != ToolChoice::none && std::ranges::any_of(tools, &Tool::strict);
    if (calls_->trigger.empty() && reasoning_ != &channels && !has_strict_call) return {};
  }
  std::vector<const Tool*> optional_tools;
  for (const Tool& tool : tools) {
    if (!tool.strict && rules.choice != ToolChoice::none) optional_tools.push_back(&tool);
  }
  return compile_reply_grammar([&] { return ReplyGrammar(*this, rules, tools); }, std::move(optional_tools));
}

}  // namespace ochre
