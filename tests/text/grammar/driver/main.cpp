// Runs grammars for the Python tests. Each line of input is a JSON object with "gbnf", or a "schema" and perhaps
// "relax", or "tools". With a "call_syntax", the schema is that of a strict tool that must be called, and each sample
// is the parsed arguments of a call. The line of output has the "error", or else:
// - for "texts", whether each is "matched";
// - for a count of "walks", the "samples" that random choices among the allowed bytes give;
// - for "timed" texts, the microseconds of each step. These use the vocabulary of the GGUF file given as argument.

#include <nlohmann/json.hpp>

#include <algorithm>
#include <ctime>
#include <iostream>
#include <random>

#include "base/error.h"
#include "gguf/header.h"
#include "text/exact_json.h"
#include "text/grammar/schema.h"
#include "text/grammar/small_vocabulary.h"
#include "text/replies/reply.h"
#include "text/replies/syntax.h"

namespace ochre {
namespace {

using Json = nlohmann::ordered_json;

// Of this thread's own time, which other programs on the machine hardly disturb.
double microseconds(const auto& action) {
  timespec start{}, end{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
  action();
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
  return 1e6 * static_cast<double>(end.tv_sec - start.tv_sec) + 1e-3 * static_cast<double>(end.tv_nsec - start.tv_nsec);
}

// Free text, and then calls as Qwen3 writes them.
std::string tool_calls(GrammarBuilder& builder, const Json& tools) {
  std::string calls;
  for (const auto& tool : tools.items()) {
    const std::string start = GrammarBuilder::literal(std::format(R"({{"name": "{}", "arguments": )", tool.key()));
    gbnf::add_alternative(calls, start + " " + builder.json(tool.value(), Strictness::relax));
  }
  const std::string call = builder.rule(R"("\n" ()" + calls + R"() "}\n</tool_call>")");
  return std::format(R"({0} | {1} {2} ("\n<tool_call>" {2})*)", builder.text_without("<tool_call>"),
                     builder.text_through("<tool_call>"), call);
}

const CallSyntax* find_call_syntax(const Json& request) {
  if (!request.contains("call_syntax")) return nullptr;
  return std::ranges::find(call_syntaxes, request["call_syntax"].get<std::string>(), &CallSyntax::name);
}

ReplyRules make_call_rules(const Json& request) {
  const Json function = {{"name", "f"}, {"strict", true}, {"parameters", request.at("schema")}};
  return {.tools = Json::array({{{"function", function}}}), .choice = ToolChoice::required, .parallel = false};
}

Json parse_arguments(const ReplyFormat& format, const Json& request, const Json& sample) {
  if (sample.is_null()) return sample;
  ReplyParser parser(format, make_call_rules(request));
  parser.push(sample.get<std::string>());
  parser.finish();
  if (parser.reply().calls.size() != 1 || parser.has_incomplete_call()) throw Error("not one call: {}", sample.dump());
  return parser.reply().calls[0].arguments;
}

std::string gbnf_of(const Json& request, const ReplyFormat& format) {
  if (format.call_syntax() != nullptr) return format.grammar(make_call_rules(request));
  if (request.contains("gbnf")) return request["gbnf"];
  GrammarBuilder builder;
  if (request.contains("tools")) return builder.finish(tool_calls(builder, request["tools"]));
  const Strictness strictness = request.value("relax", false) ? Strictness::relax : Strictness::refuse;
  return builder.finish(builder.json(request.at("schema"), strictness));
}

// It leans to punctuation, and to closing what is open as the text grows. Null if it does not end.
// `terminator` ends a string without quotes, and is too long for random bytes to spell.
Json walk(const std::shared_ptr<Grammar>& grammar, const std::string& terminator, std::mt19937& random) {
  Constraint constraint(grammar);
  std::string text;
  for (const size_t patience = 10 << random() % 6; text.size() < 4000;) {
    Constraint terminated = constraint;
    const auto accept_byte = [&](char byte) { return terminated.accept(static_cast<uint8_t>(byte)); };
    if (!terminator.empty() && random() % 4 == 0 && std::ranges::all_of(terminator, accept_byte)) {
      constraint = terminated;
      text += terminator;
    }
    const std::span<const uint32_t> mask = constraint.allowed();
    std::string bytes, liked;
    const std::string_view likes = text.size() > patience ? (terminator.empty() ? "\"]}@.:" : "\"]}@.:>/")
                                   : random() % 2 == 0    ? "\"]},.-09\\"
                                                          : "";
    for (int byte = 0; byte < 256; ++byte) {
      if (!has_token(mask, byte)) continue;
      bytes += static_cast<char>(byte);
      if (likes.find(bytes.back()) != std::string_view::npos) liked += bytes.back();
    }
    if (has_token(mask, end_token) && (bytes.empty() || random() % 4 == 0)) return text;
    const std::string& choices = liked.empty() || random() % 4 == 0 ? bytes : liked;
    text += choices[random() % choices.size()];
    if (!constraint.accept(static_cast<uint8_t>(text.back()))) throw std::logic_error("an allowed byte was refused");
  }
  return nullptr;
}

Json time_answer(const std::shared_ptr<Grammar>& grammar, const Tokenizer& tokenizer, const std::string& text) {
  Json times;
  Constraint constraint(grammar);
  for (const Token token : tokenizer.encode(text, {.add_special = false})) {
    bool allowed = false, accepted = false;
    times["allowed"].push_back(microseconds([&] { allowed = has_token(Constraint(constraint).allowed(), token); }));
    times["accept"].push_back(microseconds([&] {
      Constraint copy = constraint;
      accepted = copy.accept(token);
      constraint = std::move(copy);
    }));
    if (!allowed || !accepted) throw Error("token {} of the text does not fit the grammar", times["accept"].size());
  }
  return times;
}

Json answer(const Json& request, const std::shared_ptr<const TokenTrie>& trie) try {
  const CallSyntax* syntax = find_call_syntax(request);
  const ReplyFormat format(syntax, nullptr, trie->tokenizer());
  std::string terminator(syntax != nullptr ? syntax->string_delimiter : "");
  if (syntax != nullptr && syntax->parameters != nullptr) {
    terminator = std::format("{}{}", syntax->parameters->padding, syntax->parameters->close);
  }
  std::shared_ptr<Grammar> grammar;
  Json result = {
      {"compile", microseconds([&] { grammar = std::make_shared<Grammar>(gbnf_of(request, format), trie); })}};
  for (const std::string text : request.value("texts", Json())) result["matched"].push_back(matches(grammar, text));
  std::mt19937 random(1);
  for (int i = 0; i < request.value("walks", 0); ++i) {
    const Json sample = walk(grammar, terminator, random);
    result["samples"].push_back(syntax != nullptr ? parse_arguments(format, request, sample) : sample);
  }
  for (const std::string text : request.value("timed", Json())) {
    result["times"].push_back(time_answer(grammar, trie->tokenizer(), text));
  }
  return result;
} catch (const Error& error) {
  return {{"error", error.what()}};
}

}  // namespace
}  // namespace ochre

int main(int count, char** arguments) try {
  using namespace ochre;
  const Tokenizer tokenizer(count > 1 ? gguf::read_header(arguments[1]).metadata : small_vocabulary());
  std::shared_ptr<const TokenTrie> trie;
  const double building = microseconds([&] { trie = std::make_shared<TokenTrie>(tokenizer, tokenizer.size()); });
  for (std::string line; std::getline(std::cin, line);) {
    Json result = answer(parse_exact_json(line, {.max_depth = 1000}), trie);
    result["trie"] = building;
    std::cout << result << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
