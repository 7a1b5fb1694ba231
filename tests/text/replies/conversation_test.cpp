#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <thread>

#include "families.h"

namespace ochre {
namespace {

Json say(std::string_view role, Json content, const Json& more = Json::object()) {
  Json message = {{"role", role}};
  message["content"] = std::move(content);
  message.update(more);
  return message;
}

Json call(std::string_view id, std::string_view name, const Json& arguments) {
  return {{"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}};
}

Json calling(const std::vector<Json>& calls) {
  return say("assistant", nullptr, {{"tool_calls", calls}});
}

Json result(std::string_view id, std::string_view text) {
  return say("tool", text, {{"tool_call_id", id}});
}

Chat chat_of(const std::vector<Json>& messages, const Json& offered = {}) {
  Chat chat;
  chat.messages = messages;
  chat.tools = offered;
  return chat;
}

// The first of `families()` with this format.
ChatTemplate family(std::string_view format) {
  const std::vector<Family> all = families();
  return {std::ranges::find(all, format, &Family::format)->source, "t", vocabulary(), {}};
}

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// What the model would write after `prompt`, if `whole` is the conversation with its answer.
std::string written_after(const Prompt& prompt, const std::string& whole) {
  const size_t same = std::ranges::mismatch(prompt.text, whole).in1 - prompt.text.begin();
  const size_t start = std::min(same, prompt.text.size() - prompt.opening.size());
  std::string text;
  for (const Token token : vocabulary().encode(whole.substr(start))) {
    if (vocabulary().ends_generation(token)) break;
    text += vocabulary().piece(token, true);
  }
  return text;
}

void expect_round_trip(const ChatTemplate& model) {
  const Json arguments = {
      {"city", "東京 \"east\"\n<b> \\"}, {"days", 2}, {"zip", "150"}, {"wind", true}, {"hours", {1.5, 12}}};
  const ReplyFormat& format = model.reply_format();
  std::vector<Json> calls = {call("call_1", "forecast", arguments.dump())};
  if (format.call_syntax()->parallel) calls.push_back(call("call_2", "now", "{}"));
  Chat chat = chat_of({say("user", "Rain?")}, tools());
  const Prompt prompt = model.prompt(chat);
  chat.messages.push_back(calling(calls));
  chat.messages.back()["reasoning_content"] = "Hm.";
  chat.add_generation_prompt = false;
  const std::string text = written_after(prompt, model.prompt(chat).text);

  ReplyRules rules = with_tools();
  const Reply reply = parse(format, rules, text);
  ASSERT_EQ(reply.calls.size(), calls.size()) << text;
  EXPECT_EQ(reply.calls[0].name, "forecast");
  EXPECT_EQ(Json::parse(reply.calls[0].arguments), arguments);
  if (calls.size() > 1) {
    EXPECT_EQ(reply.calls[1].name + reply.calls[1].arguments, "now{}");
  }
  EXPECT_EQ(reply.content, "") << text;
  EXPECT_EQ(reply.reasoning, has(text, "Hm.") ? "Hm." : "");
  EXPECT_TRUE(allows(format, rules, text)) << text;
  rules.choice = ToolChoice::required;
  EXPECT_TRUE(allows(format, rules, text)) << text;
  rules.only_tool = "now";
  EXPECT_FALSE(allows(format, rules, text)) << text;
}

// Messages in any order. Each word that the model must see is `wN;`, and the words are returned.
std::vector<std::string> add_random_messages(Chat& chat, std::mt19937& random, std::string_view decoration) {
  std::vector<std::string> words;
  const auto word = [&] { return words.emplace_back(std::format("w{};", words.size())) + std::string(decoration); };
  const auto id = [&] { return random() % 4 == 0 ? "" : std::format("call_{}{}", random() % 3, decoration); };
  bool after_answer = false;
  for (unsigned count = 1 + random() % 7; count > 0; --count) {
    // An answer would be joined to calls that follow it, and some templates show no text beside a call.
    const unsigned kind = random() % (after_answer ? 8 : 10);
    Json message;
    if (kind < 5) {
      message = say(std::array{"system", "developer", "user", "user", "assistant"}[kind], word());
    } else if (kind < 7) {
      message = result(id(), word());
    } else if (kind == 7) {
      message = say(random() % 2 == 0 ? "assistant" : "user", nullptr);
    } else {
      std::vector<Json> calls;
      for (unsigned left = 1 + random() % 2; left > 0; --left) {
        const std::string value = word();
        const std::string forms[] = {Json{{"city", value}}.dump(), R"({"city": ")" + value, Json::array({value}).dump(),
                                     Json{{value, 1}}.dump()};
        calls.push_back(call(id(), "forecast", forms[random() % 4]));
      }
      message = calling(calls);
      if (random() % 2 == 0) message["content"] = "Wait.";
    }
    after_answer = message["role"] == "assistant" && !message.contains("tool_calls");
    chat.messages.push_back(message);
  }
  return words;
}

// Valid schemas that lack what templates take for granted.
Json odd_tool() {
  return Json::parse(R"({"type": "function", "function": {"name": "mcp.odd-one", "parameters": {
    "$defs": {"point": {"type": "object"}}, "properties": {
      "a": {}, "b": {"type": ["string", "null"], "default": null}, "c": {"type": "array"}, "d": {"$ref": "#/$defs/point"},
      "e": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": 1}, "f": {"enum": [1, 2], "default": 1},
      "g": {"type": "object", "additionalProperties": true}, "h": {"oneOf": [{"const": 1}], "default": 1}, "i": true}}}})");
}

void expect_any_conversation_to_work(const ChatTemplate& model, int rounds) {
  std::mt19937 random(5);
  // No template writes this token, so it could only come from the request.
  const std::string control = "<unk>";
  for (int round = 0; round < rounds; ++round) {
    Chat chat;
    if (random() % 2 == 0) {
      chat.tools = tools();
      if (random() % 2 == 0) chat.tools.push_back(odd_tool());
      chat.tools[0]["function"]["description"] = control;
      chat.tools[0]["function"]["parameters"]["properties"][control] = {{"type", "string"}, {"description", control}};
    }
    const std::vector<std::string> words = add_random_messages(chat, random, control);
    Prompt prompt;
    ASSERT_EQ(error_of([&] { prompt = model.prompt(chat); }), "no error") << chat.messages;
    for (const std::string& word : words) {
      ASSERT_TRUE(has(prompt.text, word)) << word << " of " << chat.messages << "\n" << prompt.text;
    }
    ASSERT_TRUE(chat.tools.is_null() || has(prompt.text, "How far ahead")) << chat.messages << "\n" << prompt.text;
    ASSERT_EQ(std::ranges::count(prompt.tokens, 0), 0) << prompt.text;
  }
}

Chat long_chat() {
  Chat chat = chat_of({say("system", "Work."), say("user", "Go.")});
  for (int i = 0; i < 200; ++i) {
    chat.tools.push_back(tools()[0]);
    chat.tools.back()["function"]["name"] = std::format("tool{}", i);
  }
  while (chat.messages.size() < 1000) {
    const std::string id = std::format("call_{}", chat.messages.size());
    chat.messages.push_back(calling({call(id, "tool7", R"({"city": "Oslo"})")}));
    chat.messages.push_back(result(id, "Result of " + id));
  }
  return chat;
}

void expect_long_chat_to_work(const ChatTemplate& model) {
  const Chat chat = long_chat();
  const Prompt prompt = model.prompt(chat);
  EXPECT_TRUE(has(prompt.text, "tool199") && has(prompt.text, "Result of call_998"));
}

TEST(Conversation, EachFamilyIsRecognisedAndReadsItsOwnCalls) {
  for (const auto& [format, source] : families()) {
    SCOPED_TRACE(source);
    const ChatTemplate model(source, format, vocabulary(), {});
    EXPECT_EQ(model.reply_format().name(), format);
    expect_round_trip(model);
  }
}

TEST(Conversation, NoOrderOfMessagesIsRefusedOrLosesText) {
  for (const auto& [format, source] : families()) {
    expect_any_conversation_to_work({source, format, vocabulary(), {}}, 150);
  }
}

TEST(Conversation, MayBeLong) {
  for (const char* format : {"mistral-list", "qwen-xml"}) {
    const ChatTemplate model = family(format);
    expect_long_chat_to_work(model);
    ReplyRules rules;
    rules.tools = long_chat().tools;
    EXPECT_TRUE(has(model.reply_format().grammar(rules), "tool199"));
  }
}

TEST(Conversation, PublishedTemplates) {
  const char* const checkout = std::getenv("LLAMA_CPP_SOURCE");
  if (checkout == nullptr) GTEST_SKIP() << "LLAMA_CPP_SOURCE is not set";
  const std::map<std::string, std::string> formats = {{"Qwen-Qwen2.5", "hermes"},
                                                      {"Qwen-Qwen3", "hermes"},
                                                      {"Qwen-QwQ", "hermes"},
                                                      {"Qwen3-Coder", "qwen-xml"},
                                                      {"Qwen3.5", "qwen-xml"},
                                                      {"meta-llama", "llama-3"},
                                                      {"mistralai-Mistral-Nemo", "mistral-list"},
                                                      {"Mistral-Small-3.2", "mistral-ids"},
                                                      {"mistralai-Ministral-3", "mistral"},
                                                      {"unsloth-mistral-Devstral", "mistral"},
                                                      {"deepseek-ai-DeepSeek-R1", "deepseek-r1"},
                                                      {"deepseek-ai-DeepSeek-V3.1", "deepseek-v3.1"},
                                                      {"deepseek-ai-DeepSeek-V3.2", "deepseek-v3.2"},
                                                      {"deepseek-ai-DeepSeek-V4", "deepseek-v4"},
                                                      {"openai-gpt-oss", "gpt-oss"}};
  size_t recognised = 0;
  for (const auto& entry : std::filesystem::directory_iterator(std::filesystem::path(checkout) / "models/templates")) {
    if (entry.path().extension() != ".jinja") continue;
    const std::string name = entry.path().stem();
    // Speech and translation templates take no chat. K2 Horizon's needs a reasoning field in every past answer.
    if (name.ends_with("-tts") || has(name, "translategemma") || name == "IFM-K2-Horizon") continue;
    SCOPED_TRACE(name);
    std::ifstream file(entry.path());
    const ChatTemplate model({std::istreambuf_iterator<char>(file), {}}, name, vocabulary(), {{"functions", "[]"}});
    expect_any_conversation_to_work(model, 200);
    EXPECT_EQ(error_of([&] { expect_long_chat_to_work(model); }), "no error");
    const auto known = std::ranges::find_if(formats, [&](const auto& row) { return name.starts_with(row.first); });
    if (known == formats.end()) continue;
    ++recognised;
    EXPECT_EQ(model.reply_format().name(), known->second);
    expect_round_trip(model);
  }
  EXPECT_GE(recognised, formats.size());
}

TEST(Conversation, MistralIsGivenAUserMessageToAttachToolsTo) {
  const ChatTemplate model(
      "{% for m in messages %}{{ tools | tojson if tools and m.role == 'user' }}{{ m.content }}"
      "{% for c in m.tool_calls %}[TOOL_CALLS]{{ c.function.name }}[ARGS]{{ c.function.arguments | tojson }}"
      "{% endfor %}</s>{% endfor %}",
      "t", vocabulary(), {});
  EXPECT_TRUE(has(model.prompt(chat_of({say("system", "A")}, tools())).text, "How far ahead"));
}

TEST(Conversation, ATemplateWithoutToolsIsToldOfThem) {
  const ChatTemplate model(families()[1].source, "t", vocabulary(), {});
  const Chat chat = chat_of(
      {say("system", "Be brief."), say("user", "Time?"),
       calling({call("a", "now", ""), call("b", "forecast", "{oops")}), result("b", "rain"), result("a", "noon")},
      tools());
  const std::string text = model.prompt(chat).text;
  EXPECT_TRUE(text.starts_with("<|system|>Be brief.\n\n# Tools\n")) << text;
  EXPECT_EQ(text.substr(text.find("<|user|>")),
            "<|user|>Time?</s><|assistant|><tool_call>\n{\"name\": \"now\", \"arguments\": {}}\n</tool_call>\n"
            "<tool_call>\n{\"name\": \"forecast\", \"arguments\": {\"arguments\":\"{oops\"}}\n</tool_call></s><|user|>"
            "<tool_response>\nnoon\n</tool_response>\n<tool_response>\nrain\n</tool_response></s><|assistant|>");
  EXPECT_EQ(model.capabilities()["supports_tools"], false);
}

TEST(Conversation, ToolsThatTheTemplateFailsOnAreDescribedWithACallThatParses) {
  const std::string adds_defaults =
      "{% for t in tools %}{% for p in t.function.parameters.properties.values() if p.default %}"
      "{{ 'default: ' + p.default }}{% endfor %}{% endfor %}";
  for (const auto& [format, source] : families()) {
    const ChatTemplate model(adds_defaults + source, "t", vocabulary(), {});
    const std::string text = model.prompt(chat_of({say("user", "?")}, Json::array({odd_tool()}))).text;
    EXPECT_TRUE(has(text, "mcp.odd-one")) << text;
    if (format == "gpt-oss") continue;
    ReplyRules rules = with_tools();
    rules.tools[1]["function"]["name"] = "function_name";
    const Reply example = parse(model.reply_format(), rules, text.substr(text.find("this form:\n") + 11));
    ASSERT_EQ(example.calls.size(), 1U) << text;
    EXPECT_EQ(example.calls[0].name, "function_name");
    EXPECT_EQ(Json::parse(example.calls[0].arguments), (Json{{"argument_name", "value"}}));
  }
}

TEST(Conversation, TheExampleOfACallHasTheModelsControlTokens) {
  const ChatTemplate model = family("deepseek-v3.1");
  const auto separators = [&](const std::string& question) {
    return std::ranges::count(model.prompt(chat_of({say("user", question)}, tools())).tokens,
                              vocabulary().encode("<｜tool▁sep｜>").at(0));
  };
  EXPECT_EQ(separators("<｜tool▁sep｜>"), 1);
  EXPECT_EQ(separators(model.prompt(chat_of({say("user", "")}, tools())).text), 1);
}

TEST(Conversation, CapabilitiesAreProbed) {
  const auto lacking = [](std::string_view format) {
    std::string names;
    const Json capabilities = family(format).capabilities();
    for (const auto& entry : capabilities.items()) names += entry.value() ? "" : entry.key().substr(8);
    return names;
  };
  EXPECT_EQ(lacking("hermes"), "_typed_content");
  EXPECT_EQ(lacking("mistral"), "");
  EXPECT_EQ(lacking("llama-3"), "_typed_content_parallel_tool_calls_preserve_reasoning");
  EXPECT_EQ(lacking("deepseek-r1"), "_typed_content_tools_object_arguments");
}

TEST(Conversation, ALateSystemMessageLeavesThePromptsStartAlone) {
  const std::vector<Json> messages = {say("system", "A"),    say("developer", "B"), say("user", "C"),
                                      say("assistant", "D"), say("system", "E"),    say("user", "F")};
  EXPECT_EQ(family("qwen-xml").prompt(chat_of(messages)).text,
            "<|system|>A\n\nB</s><|user|>C</s><|assistant|>D</s><|user|>E\nF</s><|assistant|><think>");
  EXPECT_TRUE(has(family("hermes").prompt(chat_of(messages)).text, "D</s><|system|>E</s><|user|>F"));
}

TEST(Conversation, AFinalAnswerIsContinued) {
  const auto opening = [](std::string_view format, const std::string& content, const std::string& reasoning = "") {
    const ChatTemplate model = family(format);
    const Prompt prompt =
        model.prompt(chat_of({say("user", "<think>"), say("assistant", content, {{"reasoning_content", reasoning}})}));
    const std::string before = prompt.text.substr(0, prompt.text.size() - prompt.opening.size());
    EXPECT_TRUE(before.ends_with("<|assistant|>") || before.ends_with("<|start|>assistant")) << prompt.text;
    EXPECT_EQ(std::ranges::count(prompt.tokens, 0), 0);
    return prompt.opening;
  };
  EXPECT_EQ(opening("hermes", "It is <unk> "), "It is <unk> ");
  EXPECT_EQ(opening("hermes", "It", "Hm."), "<think>\nHm.\n</think>\n\nIt");
  EXPECT_EQ(opening("qwen-xml", ""), "<think>");
  EXPECT_EQ(opening("qwen-xml", "It"), "<think>\n</think>\n\nIt");
  EXPECT_EQ(opening("qwen-xml", "", "So"), "<think>So");
  EXPECT_EQ(opening("qwen-xml", "<think>So"), "<think>So");
  EXPECT_EQ(opening("gpt-oss", "It"), "<|channel|>final<|message|>It");
  EXPECT_EQ(opening("gpt-oss", "It", "Hm."),
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>It");

  Chat chat = chat_of({say("user", "A"), say("assistant", "B")});
  chat.continues_assistant = false;
  chat.variables = {{"enable_thinking", false}};
  const Prompt closed = family("qwen-xml").prompt(chat);
  EXPECT_EQ(closed.text, "<|user|>A</s><|assistant|>B</s><|assistant|><think></think>");
  EXPECT_EQ(closed.opening, "<think></think>");
}

TEST(Conversation, ControlTextInVariablesKeysAndAnswersStaysText) {
  const ChatTemplate model(
      "{{ own }}{{ given }}{% for m in messages %}{% for k in m %}<{{ k }}>{% endfor %}{% endfor %}", "t", vocabulary(),
      {{"own", "<s>"}, {"given", "<s>"}});
  Chat chat = chat_of({say("user", "")});
  chat.variables = {{"given", "</s>"}};
  const Prompt prompt = model.prompt(chat);
  EXPECT_EQ(prompt.text, "<s></s><role><content>");
  EXPECT_EQ(prompt.tokens.size(), prompt.text.size() - 2);

  const Json answer = say("assistant", "<|channel|>final<|message|>B", {{"reasoning_content", "Hm."}});
  Json both = calling({call("a", "now", "")});
  both.update(answer);
  EXPECT_TRUE(has(family("gpt-oss").prompt(chat_of({say("user", "A"), answer, say("user", "C"), both})).text,
                  "Hm.\n\n<|channel|>final <|message|>B"));
}

TEST(Conversation, BoundariesLieWhereLaterPromptsPart) {
  const ChatTemplate model = family("qwen-xml");
  const auto starts = [&](const Chat& chat) {
    const Prompt prompt = model.prompt(chat);
    std::vector<std::string> texts;
    for (const int place : model.boundaries(chat, prompt)) {
      std::string& text = texts.emplace_back();
      for (const Token token : std::span(prompt.tokens).first(place)) text += vocabulary().piece(token, true);
    }
    return texts;
  };
  const std::string system = "<|system|>A</s><|user|>", earlier = system + "B</s><|assistant|>C</s><|user|>";
  EXPECT_EQ(starts(chat_of({say("system", "A"), say("user", "B")})), (std::vector{system, system + "B</s>"}));
  EXPECT_EQ(starts(chat_of({say("system", "A"), say("user", "B"), say("assistant", "C"), say("user", "D"),
                            say("assistant", "E")})),
            (std::vector{system, earlier, earlier + "D</s>"}));
}

TEST(Conversation, AFaultNamesItsField) {
  const ChatTemplate model = family("hermes");
  const auto field = [&](const Chat& chat) {
    const std::string message = error_of([&] { model.prompt(chat); });
    return message.substr(0, message.find(": "));
  };
  const Json hello = say("user", "Hello");
  EXPECT_EQ(field(chat_of({})), "messages");
  EXPECT_EQ(field(chat_of({hello, 3})), "messages[1]");
  EXPECT_EQ(field(chat_of({hello, say("robot", "")})), "messages[1].role");
  EXPECT_EQ(field(chat_of({hello, say("user", 3)})), "messages[1].content");
  EXPECT_EQ(field(chat_of({say("user", Json::parse(R"([{"type": "image_url"}])"))})), "messages[0].content[0]");
  EXPECT_EQ(field(chat_of({hello, calling({Json::object()})})), "messages[1].tool_calls[0].function.name");
  EXPECT_EQ(field(chat_of({hello}, "now")), "tools");
  EXPECT_EQ(field(chat_of({hello}, std::vector<Json>(1025))), "tools");
  Chat crowded = chat_of({hello});
  for (int i = 0; i < 257; ++i) crowded.variables[std::to_string(i)] = i;
  EXPECT_EQ(field(crowded), "chat_template_kwargs");
  EXPECT_EQ(field(chat_of({hello}, Json::array({tools()[1], tools()[1]}))), "tools[1].function.name");
  EXPECT_EQ(field(chat_of({hello}, Json::parse(R"([{"function": {"name": "a b"}}])"))), "tools[0].function.name");
  EXPECT_EQ(field(chat_of({hello}, Json::parse(R"([{"type": "web_search"}])"))), "tools[0].type");
  EXPECT_EQ(field(chat_of({hello, calling({call("a", "now", std::string(50'000, '[') + std::string(50'000, ']'))})})),
            "no error");
}

TEST(Conversation, ThreadsShareATemplate) {
  const ChatTemplate model = family("mistral-list");
  const Chat chat = chat_of({say("user", "A"), calling({call("call_1", "now", "{}")}), result("call_1", "B")}, tools());
  const std::vector<Token> expected = model.prompt(chat).tokens;
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int round = 0; round < 20; ++round) EXPECT_EQ(model.prompt(chat).tokens, expected);
    });
  }
}

}  // namespace
}  // namespace ochre
