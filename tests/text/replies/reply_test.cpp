#include <random>

#include "families.h"

namespace ochre {
namespace {

using Kind = ReplyDelta::Kind;

Reply sum_of(const std::vector<ReplyDelta>& deltas, Reply reply = {}) {
  for (const ReplyDelta& delta : deltas) {
    if (delta.text.empty() || (delta.kind == Kind::arguments && reply.calls.empty())) throw Error("a useless delta");
    std::ignore = Json(delta.text).dump();  // throws unless it is whole UTF-8
    if (delta.kind == Kind::call) reply.calls.push_back({delta.id, delta.text, ""});
    if (delta.kind == Kind::arguments) reply.calls.back().arguments += delta.text;
    if (delta.kind == Kind::reasoning) reply.reasoning += delta.text;
    if (delta.kind == Kind::content) reply.content += delta.text;
  }
  return reply;
}

// Cut between characters, after about every `stride` of them.
Reply streamed(const ReplyFormat& format, const ReplyRules& rules, std::string_view text, unsigned stride,
               std::mt19937& random) {
  ReplyParser parser(format, rules);
  Reply reply;
  for (size_t start = 0, end = 1; end <= text.size(); ++end) {
    if (end < text.size() && ((text[end] & 0xC0) == 0x80 || random() % stride != 0)) continue;
    reply = sum_of(parser.push(text.substr(start, end - start)), reply);
    start = end;
  }
  reply = sum_of(parser.finish(), reply);
  EXPECT_EQ(reply, parser.reply());
  return reply;
}

void expect_reply(std::string_view name, std::string_view text, const Reply& expected,
                  const ReplyRules& rules = with_tools()) {
  std::mt19937 random(1);
  EXPECT_EQ(parse(format_named(name), rules, text), expected) << text;
  EXPECT_EQ(streamed(format_named(name), rules, text, 1, random), expected) << text;
}

const std::string now_call = "<tool_call>\n{\"name\": \"now\", \"arguments\": {}}\n</tool_call>";
const ToolCall now{"", "now", "{}"};

ToolCall forecast(std::string arguments, std::string id = "") {
  return {std::move(id), "forecast", std::move(arguments)};
}

std::string xml_call(std::initializer_list<std::pair<std::string_view, std::string_view>> parameters) {
  std::string text = "<tool_call>\n<function=forecast>\n";
  for (const auto& [key, value] : parameters) text += std::format("<parameter={}>\n{}\n</parameter>\n", key, value);
  return text + "</function>\n</tool_call>";
}

TEST(Reply, ReasoningIsTakenApart) {
  expect_reply("hermes", "\n<think>\nHm.\n\nSo.\n</think>\n\n  Yes <think>\n", {"Hm.\n\nSo.", "  Yes <think>\n", {}});
  expect_reply("mistral", "[THINK]Hm.[/THINK]Yes", {"Hm.", "Yes", {}});
  expect_reply("hermes", " <thin", {"", " <thin", {}});
  expect_reply("hermes", "<think>Hm. </thi", {"Hm. </thi", "", {}});
  EXPECT_EQ(parse({}, with_tools(), "<think>a</think>" + now_call), (Reply{"", "<think>a</think>" + now_call, {}}));
}

TEST(Reply, ThePromptSaysWhereItStarts) {
  expect_reply("hermes", "Hm.\n</think>\n\nYes", {"Hm.", "Yes", {}}, with_tools("<think>\n"));
  expect_reply("hermes", " so.</think>Yes", {" so.", "Yes", {}}, with_tools("<think>\nAnd"));
  expect_reply("hermes", "<think>a</think>", {"", "<think>a</think>", {}}, with_tools("<think>\n\n</think>\n\n"));
  expect_reply("hermes", "\n2. b", {"", "\n2. b", {}}, with_tools("1. a"));
  expect_reply("gpt-oss", " is", {"", " is", {}}, with_tools("<|channel|>final<|message|>It"));
}

TEST(Reply, ReasoningMayStayInTheContent) {
  ReplyRules rules = with_tools();
  rules.extracts_reasoning = false;
  const std::string thought = "<think>\nHm.\n</think>\n\nYes",
                    framed = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes";
  expect_reply("hermes", thought + "\n" + now_call, {"", thought, {now}}, rules);
  expect_reply("hermes", "<think>Hm. ", {"", "<think>Hm. ", {}}, rules);
  expect_reply("gpt-oss", framed, {"", "<|channel|>analysis<|message|>Hm.<|end|>Yes", {}}, rules);
}

TEST(Reply, CallsInReasoningCountOnlyIfTheyEndTheReply) {
  expect_reply("hermes", "<think>Hm.\n" + now_call + "\n" + now_call + "\n", {"Hm.", "", {now, now}});
  expect_reply("hermes", "<think>" + now_call + "</think>Yes", {now_call, "Yes", {}});
  expect_reply("hermes", "<think>" + now_call + " or " + now_call, {now_call + " or", "", {now}});
  const std::string draft = R"(<tool_call>{"name": "now", "arguments": {"a": ")";
  expect_reply("hermes", "<think>" + draft + "</think>Yes", {draft, "Yes", {}});
  expect_reply("mistral-list", "[THINK][TOOL_CALLS][/THINK]Yes", {"[TOOL_CALLS]", "Yes", {}});
  expect_reply("qwen-xml", "Hm.\n" + xml_call({{"city", "A"}}), {"Hm.", "", {forecast(R"({"city": "A"})")}},
               with_tools("<think>\n"));
}

TEST(Reply, TextThatOnlyLooksLikeACallStaysText) {
  for (const std::string text :
       {"Use <tool_call> tags.\n", "<tool_call>\n{\"na", R"(<tool_call>{"a": 1}</tool_call>)"}) {
    expect_reply("hermes", text, {"", text, {}});
  }
  for (const std::string text : {R"({"name": "Ann", "parameters": {}})", R"({"name": "now", "age": 3})",
                                 R"(Try {"name": "now", "parameters": {}})", " \n", "{"}) {
    expect_reply("llama-3", text, {"", text, {}});
  }
  expect_reply("qwen-xml", "<function=sin>", {"", "<function=sin>", {}});
  ReplyRules rules = with_tools();
  rules.choice = ToolChoice::none;
  expect_reply("hermes", now_call, {"", now_call, {}}, rules);
  rules = with_tools();
  rules.schema = Json::object();
  const std::string json = R"(["<tool_call>{", "name"])";
  expect_reply("hermes", json, {"", json, {}}, rules);
  expect_reply("hermes", "\n" + now_call, {"", "", {now}}, rules);
}

TEST(Reply, SlipsInCallsAreForgiven) {
  const auto expect_call = [](const std::string& body, const ToolCall& call) {
    expect_reply("hermes", "A\n<tool_call>" + body + "</tool_call>\nB", {"", "A\nB", {call}});
  };
  expect_call(R"({"arguments": {"city": "}"}, "name": "forecast"})", forecast(R"({"city": "}"})"));
  expect_call(R"({"name": "forecast", "arguments": "{\"days\": 2}"})", forecast(R"({"days": 2})"));
  expect_call(R"({"name": "forecast", "arguments": {"hours": [1)", forecast(R"({"hours": [1]})"));
  expect_call("{\"name\": \"forecast\", \"parameters\": {\"city\": \"a\nb\"}}", forecast(R"({"city": "a\nb"})"));
  expect_call(R"({"name": "forecast", "arguments": {"city": "</tool_call>"}})",
              forecast(R"({"city": "</tool_call>"})"));
  expect_call(R"({"name": "now"})", now);
  expect_call(R"({"name": "now", "arguments": null})", now);
  expect_call(R"({"id": "7", "name": "unheard_of", "arguments": {}})", {"7", "unheard_of", "{}"});
  expect_reply("qwen-xml", "<function=now>\n</function>", {"", "", {now}});
  expect_reply("llama-3", R"(<|python_tag|>{"type": "function", "name": "now", "parameters": {}}; {"name": "now"})",
               {"", "", {now, now}});
  expect_reply("mistral-list", R"([TOOL_CALLS] [{"name": "now", "arguments": {}, "id": "abcdefghi"}])",
               {"", "", {now}});
  expect_reply("mistral", "[TOOL_CALLS]forecast[CALL_ID]abc[ARGS]{}", {"", "", {forecast("{}", "abc")}});
}

TEST(Reply, ACallThatIsCutShortKeepsItsStart) {
  expect_reply("hermes", R"(<tool_call>{"name": "forecast", "arguments": {"ci)", {"", "", {forecast(R"({"ci)")}});
  expect_reply("hermes", now_call.substr(0, now_call.size() - 3), {"", "", {now}});
  expect_reply("qwen-xml", "<tool_call>\n<function=forecast>\n<parameter=city>\nOs",
               {"", "", {forecast(R"({"city": "Os)")}});
  expect_reply("gpt-oss", "<|channel|>analysis<|message|>Hm.<|end|><|start|>assi", {"Hm.", "", {}});
}

TEST(Reply, TheSchemaTypesValuesWithoutQuotes) {
  expect_reply(
      "qwen-xml",
      xml_call({{"city", " \"a\"\n</parameter> \\\n"}, {"zip", "0150"}, {"days", "2"}, {"wind", "True"}, {"x", "[1]"}}),
      {"",
       "",
       {forecast(R"({"city": " \"a\"\n</parameter> \\\n", "zip": "0150", "days": 2, "wind": true, "x": [1]})")}});
  expect_reply("qwen-xml", xml_call({{"city", ""}, {"days", "two"}}),
               {"", "", {forecast(R"({"city": "", "days": "two"})")}});
  ReplyRules rules = with_tools();
  rules.tools[0]["function"]["parameters"] = Json::parse(R"({
    "$defs": {"code": {"enum": ["1"]}, "loop": {"anyOf": [{"$ref": "#/$defs/loop"}, {"$ref": "#/$defs/loop"}]}},
    "properties": {"a": {"type": ["string", "null"]}, "b": {"anyOf": [{"$ref": "#/$defs/code"}, {"type": "null"}]},
                   "c": {"$ref": "#/$defs/loop"}}})");
  expect_reply("qwen-xml", xml_call({{"a", "null"}, {"b", "1"}, {"c", "1"}}),
               {"", "", {forecast(R"({"a": null, "b": "1", "c": 1})")}}, rules);
}

TEST(Reply, ChannelsAreSorted) {
  const std::string next = "<|end|><|start|>assistant", thought = "<|channel|>analysis<|message|>Hm." + next;
  expect_reply("gpt-oss", thought + thought + "<|channel|>final<|message|>Yes", {"Hm.\n\nHm.", "Yes", {}});
  expect_reply("gpt-oss",
               thought + "<|channel|>commentary<|message|>Wait." + next +
                   "<|channel|>commentary to=functions.now <|constrain|>json<|message|>{}",
               {"Hm.", "Wait.", {now}});
  expect_reply("gpt-oss", " to=functions.now<|channel|>analysis<|message|>{}<|call|>", {"", "", {now}});
  expect_reply("gpt-oss", "<|channel|>commentary to=python<|message|>1 + 1", {"1 + 1", "", {}});
  expect_reply("gpt-oss", "No header", {"", "No header", {}});
}

TEST(Reply, GemmaReasonsOnAChannel) {
  const std::string thought = "<|channel>thought\nHm.\n<channel|>", call = "<|tool_call>call:now{}<tool_call|>";
  expect_reply("gemma-4", thought + "Yes", {"Hm.", "Yes", {}});
  expect_reply("gemma-4", thought + "A " + thought + "B<channel|>", {"Hm.\n\nHm.", "A B", {}});
  expect_reply("gemma-4", "<|channel>" + thought + "Yes", {"Hm.", "Yes", {}}, {});
  expect_reply("gemma-4", "<|channel>thought\n<channel|>Yes", {"", "Yes", {}},
               with_tools("<|channel>thought\n<channel|>"));
  expect_reply("gemma-4", "<|channel>thought\nHm.\n" + call + call, {"Hm.", "", {now, now}});
  ReplyRules rules = with_tools();
  rules.extracts_reasoning = false;
  expect_reply("gemma-4", thought + "Yes" + call, {"", thought + "Yes", {now}}, rules);
}

TEST(Reply, GemmaArgumentsBecomeJson) {
  for (const auto& [written, expected] : std::initializer_list<std::pair<std::string, std::string>>{
           {"{city:<|\"|>a\"\\\n},<tool_call|><|<|\"|>}", R"({"city":"a\"\\\n},<tool_call|><|"})"},
           {R"({a:{b:[1,-2.5e3,[],{}],c:None},d e:[<|"|><|"|>,true]})",
            R"({"a":{"b":[1,-2.5e3,[],{}],"c":null},"d e":["",true]})"},
           {R"({ <|"|>a:b<|"|> : 12345678901234567890123 , "c": "\"", 'd':'x', })",
            R"({"a:b":12345678901234567890123,"c":"\"","d":"x"})"},
           {"{city:New York,hours:[1", R"({"city":"New York","hours":[1]})"},
           {"{a:}", R"({"a":null})"}}) {
    expect_reply("gemma-4", "A<|tool_call>call:forecast" + written + "<tool_call|>", {"", "A", {forecast(expected)}});
  }
}

TEST(Reply, TextIsReleasedAsSoonAsItIsSure) {
  const auto so_far = [](std::string_view name, std::string_view text) {
    return sum_of(ReplyParser(format_named(name), with_tools()).push(text));
  };
  EXPECT_EQ(so_far("hermes", "<think>a < b\n</th"), (Reply{"a < b", "", {}}));
  EXPECT_EQ(so_far("llama-3", R"({"city": "Os)").content, R"({"city": "Os)");
  EXPECT_EQ(so_far("hermes", R"(<tool_call>{"name": "forecast", "arguments": {"ci)").calls,
            std::vector{forecast(R"({"ci)")});
  EXPECT_EQ(so_far("qwen-xml", "<tool_call><function=forecast><parameter=city>\nOs\n</par").calls,
            std::vector{forecast(R"({"city": "Os)")});
}

// Whole calls and parts of them, in any order.
std::string random_reply(const ReplyFormat& format, std::mt19937& random) {
  const CallSyntax& calls = *format.call_syntax();
  const ParameterSyntax& tags = calls.parameters != nullptr ? *calls.parameters : qwen_parameters;
  const std::string start = std::format("{}{}", calls.trigger, calls.first);
  const std::string head = calls.layout == CallLayout::object      ? R"({"name": "forecast", "arguments": )"
                           : calls.layout == CallLayout::addressed ? " to=functions.now<|channel|>analysis<|message|>"
                                                                   : std::format("forecast{}", calls.name_close);
  const std::string text_key = std::format("{}city{}", tags.open, tags.text_key_close),
                    json_key = std::format("{}days{}", tags.open, tags.json_key_close);
  const std::string whole =
      std::format("{}{}{}{}", head,
                  calls.parameters != nullptr ? std::format("{}\né\n{}\n", text_key, tags.close) : R"({"a": "é"})",
                  calls.layout == CallLayout::object ? "}" : "", calls.close);
  const std::string opened = start + head, complete = start + whole, long_gap(500, ' ');
  const std::vector<std::string_view> pieces = {opened,
                                                opened,
                                                complete,
                                                complete,
                                                start,
                                                head,
                                                whole,
                                                calls.trigger,
                                                calls.close,
                                                calls.next,
                                                calls.last,
                                                calls.shortcut,
                                                calls.string_delimiter,
                                                ":",
                                                text_key,
                                                json_key,
                                                tags.close,
                                                format.reasoning_syntax()->open,
                                                format.reasoning_syntax()->close,
                                                harmony::start,
                                                harmony::answer,
                                                long_gap,
                                                "\n",
                                                " ",
                                                "{",
                                                "}",
                                                "[",
                                                "\"",
                                                "\\",
                                                ",",
                                                "12",
                                                "é",
                                                "text",
                                                "<",
                                                R"("id": "a")",
                                                R"({"name": "now"})"};
  std::string text(random() % 3 == 0 ? format.reasoning_syntax()->open : "");
  for (unsigned count = random() % 10; count > 0; --count) {
    const std::string_view piece = pieces[random() % pieces.size()];
    size_t length = random() % 5 == 0 ? random() % (piece.size() + 1) : piece.size();
    while (length < piece.size() && (piece[length] & 0xC0) == 0x80) ++length;
    text += piece.substr(0, length);
  }
  return text;
}

TEST(Reply, IsTheSameHoweverItIsCut) {
  std::mt19937 random(7);
  const int rounds = std::getenv("OCHRE_FULL") != nullptr ? 30'000 : 1000;
  for (const CallSyntax& syntax : call_syntaxes) {
    const ReplyFormat format = format_named(syntax.name);
    int with_calls = 0;
    for (int round = 0; round < rounds; ++round) {
      ReplyRules rules = with_tools(std::string(random() % 5 == 0 ? format.reasoning_syntax()->open : ""));
      rules.extracts_reasoning = random() % 4 != 0;
      rules.parallel = random() % 4 != 0;
      if (random() % 8 == 0) rules.schema = Json::object();
      const std::string text = random_reply(format, random);
      const Reply whole = parse(format, rules, text);
      with_calls += !whole.calls.empty();
      for (const unsigned stride : {1, 7}) {
        ASSERT_EQ(streamed(format, rules, text, stride, random), whole) << syntax.name << ": " << text;
      }
      if (!whole.calls.empty() || rules.extracts_reasoning || &syntax == &addressed_calls) continue;
      ASSERT_EQ(whole.content, text) << syntax.name << " loses text";
    }
    EXPECT_GT(with_calls, rounds / 20) << syntax.name;
  }
}

TEST(ReplyGrammar, FollowsTheChoiceOfTools) {
  const ReplyFormat format = format_named("hermes");
  const std::string unknown = R"(<tool_call>{"name": "then", "arguments": {}}</tool_call>)",
                    no_city = R"(<tool_call>{"name": "forecast", "arguments": {}}</tool_call>)",
                    city = R"(<tool_call>{"name": "forecast", "arguments": {"city": "A"}}</tool_call>)";
  const std::vector<std::string> texts = {
      "Hi",    now_call, "Hi\n" + now_call, now_call + "\n" + city, city, "<think>" + unknown + "</think>\n\n" + city,
      unknown, no_city};
  const auto verdicts = [&](const ReplyRules& rules) {
    std::string out;
    for (const std::string& text : texts) out += allows(format, rules, text) ? 'y' : 'n';
    return out;
  };
  ReplyRules rules = with_tools();
  EXPECT_EQ(verdicts(rules), "yyyyyynn");
  rules.parallel = false;
  EXPECT_EQ(verdicts(rules), "yyynyynn");
  rules.choice = ToolChoice::none;
  EXPECT_EQ(verdicts(rules), "ynnnnnnn");
  rules.choice = ToolChoice::required;
  EXPECT_EQ(verdicts(rules), "nynnyynn");
  rules.parallel = true;
  EXPECT_EQ(verdicts(rules), "nynyyynn");
  rules.only_tool = "forecast";
  EXPECT_EQ(verdicts(rules), "nnnnyynn");
  EXPECT_EQ(format.grammar({}), "");
}

TEST(ReplyGrammar, HoldsOnlyTheContentToASchema) {
  ReplyRules rules;
  rules.schema = Json{{"type", "integer"}};
  const ReplyFormat format = format_named("hermes"), framed = format_named("gpt-oss");
  EXPECT_TRUE(allows(format, rules, "12") && allows(format, rules, "<think>\nHm.\n</think>\n\n12"));
  EXPECT_FALSE(allows(format, rules, "<think>Hm.</think>twelve") || allows(format, rules, "<think>12"));
  EXPECT_FALSE(allows({}, rules, "<think>Hm.</think>12"));
  const std::string start = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>";
  EXPECT_TRUE(allows(framed, rules, start + "12"));
  EXPECT_FALSE(allows(framed, rules, start + "twelve") || allows(framed, rules, "12"));
  rules.opening = "<think>\n";
  EXPECT_TRUE(allows(format, rules, "Hm.</think>12"));
  EXPECT_FALSE(allows(format, rules, "12"));

  rules = with_tools("<think></think>");
  rules.gbnf = R"(root ::= "yes" | "no")";
  EXPECT_TRUE(allows(format, rules, "no") && allows(format, rules, now_call));
  EXPECT_FALSE(allows(format, rules, "<think></think>no") || allows(format, rules, "no" + now_call));
}

TEST(ReplyGrammar, ChecksParametersWithoutQuotes) {
  const ReplyFormat format = format_named("qwen-xml");
  ReplyRules rules = with_tools();
  const std::string reordered = xml_call({{"wind", "true"}, {"city", "A"}, {"unit", "C"}});
  EXPECT_TRUE(allows(format, rules, reordered));
  for (const std::string& call : {xml_call({{"days", "1"}}), xml_call({{"city", "A"}, {"days", "one"}}),
                                  xml_call({{"city", "A"}, {"unit", "K"}}), xml_call({{"city", "A"}, {"x", "1"}})}) {
    EXPECT_FALSE(allows(format, rules, call)) << call;
  }
  rules.tools[0]["function"]["strict"] = true;
  EXPECT_TRUE(allows(format, rules, reordered));
  EXPECT_TRUE(allows(format, rules, xml_call({{"city", "A"}, {"wind", "true"}})));
}

TEST(ReplyGrammar, RefusesWhatItCannotEnforce) {
  ReplyRules rules = with_tools();
  const auto refusal = [&](std::string_view name) { return error_of([&] { format_named(name).grammar(rules); }); };
  Json& function = rules.tools[0]["function"];
  function["parameters"]["properties"]["city"]["maxLength"] = 3;
  function["parameters"]["properties"]["days"] = {{"$ref", "#/nowhere"}};
  EXPECT_TRUE(allows(format_named("hermes"), rules, now_call));
  function["strict"] = true;
  EXPECT_TRUE(refusal("hermes").starts_with("tools: the parameters of 'forecast'")) << refusal("hermes");
  EXPECT_NE(refusal("qwen-xml").find("'$ref' at #/properties/days cannot be enforced"), std::string::npos);
  rules.choice = ToolChoice::required;
  rules.only_tool = "then";
  EXPECT_EQ(refusal("hermes"), "tool_choice: none of the tools is named 'then'");
  rules.tools = nullptr;
  EXPECT_TRUE(refusal("hermes").starts_with("tool_choice: a call is required"));
}

// A random walk that prefers the bytes which lead towards an end.
std::optional<std::string> draw(const std::shared_ptr<Grammar>& grammar, std::mt19937& random) {
  Constraint constraint(grammar);
  std::string text;
  while (text.size() < 2000) {
    if (constraint.complete()) return text;
    const std::span<const uint32_t> mask = constraint.allowed();
    std::vector<Token> allowed;
    for (Token token = 0; token < vocabulary().size(); ++token) {
      if ((mask[token / 32] >> token % 32 & 1) != 0) allowed.push_back(token);
    }
    // In free text, the closing tags have to be spelled out.
    const std::string_view exits[] = {
        "\"", "\n</parameter>", "</｜DSML｜parameter>", "<|end|>", "</think>", "[/THINK]", "<|\"|>", "<channel|>"};
    const bool exits_text = allowed.size() > 100 && random() % 2 == 0;
    for (const Token token : exits_text ? vocabulary().encode(exits[random() % std::size(exits)])
                                        : std::vector{allowed[random() % allowed.size()]}) {
      if (!constraint.accept(token)) break;
      text += vocabulary().piece(token, true);
    }
  }
  return std::nullopt;
}

TEST(ReplyGrammar, WhatItRequiresIsParsedAsACall) {
  std::mt19937 random(3);
  for (const CallSyntax& syntax : call_syntaxes) {
    const ReplyFormat format = format_named(syntax.name);
    ReplyRules rules = with_tools();
    rules.choice = ToolChoice::required;
    const auto grammar = compile_grammar(format, rules);
    int ended = 0;
    for (int round = 0; round < 60; ++round) {
      const std::optional<std::string> text = draw(grammar, random);
      if (!text) continue;
      ++ended;
      const Reply reply = parse(format, rules, *text);
      ASSERT_FALSE(reply.calls.empty()) << *text;
      EXPECT_EQ(reply.content, "") << *text;
      for (const ToolCall& call : reply.calls) {
        const Json arguments = Json::parse(call.arguments, nullptr, false);
        ASSERT_TRUE(arguments.is_object()) << *text << "\n" << call.arguments;
        EXPECT_TRUE(call.name == "now" || (call.name == "forecast" && arguments.at("city").is_string())) << *text;
      }
    }
    EXPECT_GT(ended, 30) << syntax.name;
  }
}

}  // namespace
}  // namespace ochre
