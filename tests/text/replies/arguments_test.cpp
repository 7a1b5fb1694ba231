// Properties of tool arguments that hold in every call syntax.

#include <random>

#include "families.h"

namespace ochre {
namespace {

using Members = std::vector<std::pair<std::string, Json>>;

std::string write_object(const CallSyntax& syntax, const Members& members, bool is_top_level);

std::string write_value(const CallSyntax& syntax, const Json& value) {
  if (value.is_string() && !syntax.string_delimiter.empty()) {
    return std::format("{0}{1}{0}", syntax.string_delimiter, value.get<std::string>());
  }
  if (!value.is_object()) return value.dump();
  const auto& object = value.get_ref<const Json::object_t&>();
  return write_object(syntax, {object.begin(), object.end()}, false);
}

std::string write_object(const CallSyntax& syntax, const Members& members, bool is_top_level) {
  const ParameterSyntax* tags = is_top_level ? syntax.parameters : nullptr;
  std::string text;
  for (const auto& [key, value] : members) {
    if (tags == nullptr) {
      text += std::format("{}{}:{}", text.empty() ? "" : ",", syntax.string_delimiter.empty() ? Json(key).dump() : key,
                          write_value(syntax, value));
    } else {
      text += std::format("{0}{1}{2}{3}{4}{3}{5}\n", tags->open, key,
                          value.is_string() ? tags->text_key_close : tags->json_key_close, tags->padding,
                          value.is_string() ? value.get<std::string>() : value.dump(), tags->close);
    }
  }
  return tags == nullptr ? "{" + text + "}" : text;
}

std::string write_call(const CallSyntax& syntax, std::string_view name, const Members& members) {
  const std::string arguments = write_object(syntax, members, true);
  if (syntax.layout == CallLayout::addressed) {
    return std::format("<|channel|>commentary to=functions.{}<|message|>{}", name, arguments);
  }
  const std::string call = syntax.layout == CallLayout::object
                               ? std::format(R"({{"name": "{}", "{}": {}}})", name, syntax.arguments_key, arguments)
                               : std::format("{}{}{}", name, syntax.name_close, arguments);
  return std::format("{}{}{}{}{}", syntax.trigger, syntax.first, call, syntax.close, syntax.last);
}

Json make_tool(std::string_view name, const Json& parameters, bool is_strict) {
  return {{"function", {{"name", name}, {"strict", is_strict}, {"parameters", parameters}}}};
}

ReplyRules require_call(const std::vector<Json>& offered_tools) {
  return {.tools = offered_tools, .choice = ToolChoice::required};
}

TEST(Arguments, ManyPropertiesPassInAnyOrder) {
  std::mt19937 random(1);
  const Json nested_schema =
      Json::parse(R"({"properties": {"x": {"type": "string"}, "y": {}, "z": {}}, "required": ["y"]})");
  Json schema;
  Members members;
  for (int index = 0; index < 100; ++index) {
    const std::string key = std::format("key{}", index);
    schema["properties"][key] = index % 2 == 0 ? Json{{"type", "string"}} : nested_schema;
    if (index % 3 == 0) schema["required"].push_back(key);
    if (index % 3 != 2) members.emplace_back(key, index % 2 == 0 ? Json("12") : Json{{"z", 1}, {"y", 2}, {"x", "a"}});
  }
  for (const CallSyntax& syntax : call_syntaxes) {
    SCOPED_TRACE(syntax.name);
    const ReplyFormat format = format_named(syntax.name);
    const ReplyRules rules = require_call({make_tool("f", schema, random() % 2 == 0)});
    std::ranges::shuffle(members, random);
    const std::string call = write_call(syntax, "f", members);
    EXPECT_TRUE(allows(format, rules, call));
    EXPECT_EQ(Json::parse(parse(format, rules, call).calls.at(0).arguments),
              Json(Json::object_t(members.begin(), members.end())));

    Members with_duplicate = members, without_required = members;
    with_duplicate.emplace(with_duplicate.begin(), members[5]);
    std::erase_if(without_required, [](const auto& member) { return member.first == "key51"; });
    EXPECT_FALSE(allows(format, rules, write_call(syntax, "f", with_duplicate)));
    EXPECT_FALSE(allows(format, rules, write_call(syntax, "f", without_required)));
  }
}

TEST(Arguments, UndeclaredKeysCannotRepeat) {
  for (const CallSyntax& syntax : call_syntaxes) {
    SCOPED_TRACE(syntax.name);
    const ReplyFormat format = format_named(syntax.name);
    const ReplyRules rules = require_call({make_tool("f", {{"type", "object"}}, false)});
    const std::string call = write_call(syntax, "f", {{"a", {{"a", 1}, {"b", 1}}}, {"b", "x"}});
    EXPECT_TRUE(allows(format, rules, call));
    EXPECT_FALSE(allows(format, rules, write_call(syntax, "f", {{"a", 1}, {"b", {{"c", 1}}}, {"a", 1}})));
  }
  const CallSyntax& gemma = *format_named("gemma-4").call_syntax();
  const ReplyRules rules = require_call({make_tool("f", {{"type", "object"}}, false)});
  const std::string call = write_call(gemma, "f", {{"a", 1}, {"<|\"|>b<|\"|>", 1}});
  EXPECT_TRUE(allows(format_named("gemma-4"), rules, call + call));
  EXPECT_FALSE(allows(format_named("gemma-4"), rules, write_call(gemma, "f", {{"a", 1}, {"<|\"|>a<|\"|>", 1}})));
}

TEST(Arguments, ATruncatedCallIsIncompleteUnlessItsArgumentsAreWhole) {
  const Members members = {{"city", "A}"}, {"extra", {{"a", 1}}}, {"days", 12}};
  for (const CallSyntax& syntax : call_syntaxes) {
    const ReplyFormat format = format_named(syntax.name);
    const std::string call = write_call(syntax, "forecast", members);
    const std::string expected_arguments = parse(format, with_tools(), call).calls.at(0).arguments;
    size_t incomplete_count = 0;
    for (size_t length = 0; length <= call.size(); ++length) {
      ReplyParser parser(format, with_tools());
      parser.push(call.substr(0, length));
      parser.finish();
      const std::vector<ToolCall>& calls = parser.reply().calls;
      const bool is_truncated = !calls.empty() && calls[0].arguments != expected_arguments;
      ASSERT_EQ(parser.has_incomplete_call(), is_truncated) << call.substr(0, length);
      ASSERT_FALSE(is_truncated && Json::accept(calls[0].arguments)) << call.substr(0, length);
      incomplete_count += is_truncated ? 1 : 0;
    }
    EXPECT_GT(incomplete_count, 20U) << syntax.name;
  }
}

TEST(Arguments, AStrictSchemaHoldsWhereverTheParserFindsACall) {
  ReplyRules rules;
  rules.tools.push_back(make_tool("f", Json::parse(R"({"properties": {"a": {"const": 1}}})"), true));
  for (const CallSyntax& syntax : call_syntaxes) {
    const ReplyFormat format = format_named(syntax.name);
    for (const int value : {1, 2}) {
      const std::string call = write_call(syntax, "f", {{"a", value}});
      std::vector<std::string> replies = {call};
      if (!syntax.trigger.empty()) replies.push_back(std::format("{}Hm.{}", format.reasoning_syntax()->open, call));
      if (!syntax.shortcut.empty()) {
        replies.push_back(
            std::format("A{}{}", syntax.shortcut, call.substr(syntax.trigger.size() + syntax.first.size())));
      }
      for (const std::string& reply : replies) {
        EXPECT_EQ(parse(format, rules, reply).calls.size(), 1U) << reply;
        EXPECT_EQ(allows(format, rules, reply), value == 1) << reply;
      }
    }
  }
  EXPECT_TRUE(allows(format_named("llama-3"), rules, R"({"name": "Ann"})"));
}

TEST(Arguments, AnOversizedToolDoesNotLoosenTheOthers) {
  Json long_values, costly_patterns;
  for (int index = 0; index < 400; ++index)
    long_values["enum"].push_back(std::to_string(index) + std::string(6000, 'x'));
  for (int index = 0; index < 5; ++index) {
    costly_patterns["anyOf"].push_back({{"pattern", std::format("a.{{{}}}$", 30 + index)}});
  }
  const Json small_schema = Json::parse(R"({"properties": {"a": {"pattern": "^b$"}}})");
  for (const Json& oversized : {Json{{"minLength", 2'000'000}}, long_values, costly_patterns}) {
    const ReplyRules rules =
        require_call({make_tool("big", {{"properties", {{"a", oversized}}}}, false),
                      make_tool("loose", small_schema, false), make_tool("strict", small_schema, true)});
    const ReplyFormat format = format_named("hermes");
    const auto grammar = compile_grammar(format, rules);
    for (const std::string_view name : {"big", "loose", "strict"}) {
      EXPECT_TRUE(allows(grammar, write_call(hermes_calls, name, {{"a", "b"}}))) << name;
      EXPECT_EQ(allows(grammar, write_call(hermes_calls, name, {{"a", "c"}})), name == "big") << name;
    }
  }
}

}  // namespace
}  // namespace ochre
