#include "text/chats/builtins.h"

#include <cstdlib>

#include "base/file.h"
#include "text/replies/families.h"

namespace ochre {
namespace {

ChatTemplate builtin(std::string_view name, const Json& variables = {}) {
  return {builtin_template(name).value_or(TemplateSource()).text, std::string(name), vocabulary(), variables};
}

Chat talk() {
  return {.messages = Json::parse(R"([{"role": "system", "content": "S"}, {"role": "user", "content": "U"},
                                      {"role": "assistant", "content": "A"}, {"role": "user", "content": "Q"}])")};
}

Chat calls() {
  return {.messages = Json::parse(R"([{"role": "system", "content": "S"}, {"role": "user", "content": "U"},
    {"role": "assistant", "content": "", "reasoning_content": "R", "tool_calls": [
      {"id": "a", "function": {"name": "forecast", "arguments": {"city": "Oslo", "days": 2}}}]},
    {"role": "tool", "tool_call_id": "a", "content": "Rain"}])")};
}

std::string family(std::vector<std::string> tokens, const TemplateHint& hint = {}, std::string architecture = "llama") {
  const gguf::Metadata metadata{"file",
                                {{"general.architecture", gguf::Value::text(std::move(architecture))},
                                 {"tokenizer.ggml.tokens", gguf::Value::texts(std::move(tokens))}}};
  const std::string origin = find_template(metadata, hint).value_or(TemplateSource()).origin;
  return origin.substr(origin.rfind(' ') + 1);
}

TEST(Builtins, WriteTheirFamilysFormat) {
  const std::string chatml =
      "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n<|im_start|>assistant\nA<|im_end|>\n"
      "<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n";
  const std::map<std::string, std::string> expected = {
      {"chatml", chatml},
      {"qwen3", chatml},
      {"qwen3.5", chatml + "<think>\n"},
      {"llama2", "<s>[INST] <<SYS>>\nS\n<</SYS>>\n\nU [/INST] A </s><s>[INST] Q [/INST]"},
      {"llama3",
       "<s><|start_header_id|>system<|end_header_id|>\n\nS<|eot_id|><|start_header_id|>user<|end_header_id|>\n\n"
       "U<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\nA<|eot_id|><|start_header_id|>user"
       "<|end_header_id|>\n\nQ<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n"},
      {"mistral-v3", "<s>[INST] S\n\nU[/INST] A</s>[INST] Q[/INST]"},
      {"mistral-v7-tekken", "<s>[SYSTEM_PROMPT]S[/SYSTEM_PROMPT][INST]U[/INST]A</s>[INST]Q[/INST]"},
      {"gemma",
       "<s><start_of_turn>user\nS\n\nU<end_of_turn>\n<start_of_turn>model\nA<end_of_turn>\n"
       "<start_of_turn>user\nQ<end_of_turn>\n<start_of_turn>model\n"},
      {"deepseek2", "<s>S\n\nUser: U\n\nAssistant: A</s>User: Q\n\nAssistant:"},
      {"deepseek3", "<s>S<｜User｜>U<｜Assistant｜>A<｜end▁of▁sentence｜><｜User｜>Q<｜Assistant｜>"},
      {"zephyr", "<|system|>\nS</s>\n<|user|>\nU</s>\n<|assistant|>\nA</s>\n<|user|>\nQ</s>\n<|assistant|>\n"}};
  for (const auto& [name, text] : expected) EXPECT_EQ(builtin(name).prompt(talk()).text, text) << name;
}

TEST(Builtins, LoseNoPartOfAConversationWithTools) {
  const std::map<std::string, std::string> syntaxes = {
      {"qwen3-coder", "qwen-xml"}, {"qwen3.5", "qwen-xml"},     {"llama3", "llama-3"}, {"ministral3", "mistral"},
      {"gemma4", "gemma-4"},       {"gemma4-large", "gemma-4"}, {"gpt-oss", "gpt-oss"}};
  const std::set<std::string> reasoning = {"qwen3", "qwen3.5", "deepseek3", "gpt-oss", "gemma4", "gemma4-large"};
  std::istringstream names(builtin_template_names());
  for (std::string name; std::getline(names >> std::ws, name, ',');) {
    SCOPED_TRACE(name);
    const ChatTemplate model = builtin(name);
    EXPECT_EQ(model.reply_format().name(), syntaxes.contains(name) ? syntaxes.at(name) : "hermes");
    EXPECT_EQ(model.reply_format().reasons(), reasoning.contains(name));
    Chat chat = calls();
    chat.tools = tools();
    chat.messages[0]["content"] = "Orders";
    chat.messages.push_back({{"role", "system"}, {"content", "Later"}});
    const Chat alone{.messages = Json::array({chat.messages[0]})};
    EXPECT_NE(model.prompt(alone).text.find("Orders"), std::string::npos);
    const std::string text = model.prompt(chat).text;
    for (const char* part : {"Orders", "How far ahead", "Oslo", "Rain", "Later"}) {
      EXPECT_NE(text.find(part), std::string::npos) << part << " in " << text;
    }
  }
}

TEST(Builtins, Gemma4HasItsOwnToolSyntax) {
  Chat chat = calls();
  chat.tools = Json::parse(R"([{"function": {"name": "forecast", "description": "D", "parameters": {
    "type": "object", "required": ["days"], "properties": {"days": {"type": "integer"}}}}}])");
  EXPECT_EQ(
      builtin("gemma4").prompt(chat).text,
      "<s><|turn>system\n<|think|>\nS"
      R"(<|tool>declaration:forecast{description:<|"|>D<|"|>,parameters:{properties:{days:{type:<|"|>INTEGER<|"|>}},)"
      R"(required:[<|"|>days<|"|>],type:<|"|>OBJECT<|"|>}}<tool|>)"
      "<turn|>\n<|turn>user\nU<turn|>\n<|turn>model\n<|channel>thought\nR\n<channel|>"
      R"(<|tool_call>call:forecast{city:<|"|>Oslo<|"|>,days:2}<tool_call|>)"
      R"(<|tool_response>response:forecast{value:<|"|>Rain<|"|>}<tool_response|>)");
}

TEST(Builtins, AgreeWithThePublishedTemplates) {
  const char* const checkout = std::getenv("LLAMA_CPP_SOURCE");
  if (checkout == nullptr) GTEST_SKIP() << "LLAMA_CPP_SOURCE is not set";
  struct Twin {
    const char *name, *file;
    bool shows_calls = false;
  };
  for (const auto& [name, file, shows_calls] : {Twin{"chatml", "Qwen-Qwen2.5-7B-Instruct", true},
                                                {"qwen3", "Qwen-Qwen3-0.6B", true},
                                                {"qwen3-coder", "Qwen3-Coder"},
                                                {"qwen3.5", "Qwen3.5-4B", true},
                                                {"mistral-v7-tekken", "Mistral-Small-3.2-24B-Instruct-2506"},
                                                {"ministral3", "mistralai-Ministral-3-14B-Reasoning-2512"},
                                                {"gemma4-large", "google-gemma-4-31B-it"},
                                                {"gpt-oss", "openai-gpt-oss-120b"},
                                                {"phi3", "microsoft-Phi-3.5-mini-instruct"}}) {
    for (const bool thinks : {true, false}) {
      SCOPED_TRACE(std::format("{}, thinking {}", name, thinks));
      const Json variables = {{"enable_thinking", thinks}};
      const ChatTemplate ours = builtin(name, variables);
      const ChatTemplate theirs(read_text(std::format("{}/models/templates/{}.jinja", checkout, file)), file,
                                vocabulary(), variables);
      EXPECT_EQ(ours.prompt(talk()).text, theirs.prompt(talk()).text);
      if (shows_calls) {
        EXPECT_EQ(ours.prompt(calls()).text, theirs.prompt(calls()).text);
      }
    }
  }
}

TEST(Builtins, AreChosenByTheHintAndThenByTheVocabulary) {
  EXPECT_EQ(family({"a"}), "");
  EXPECT_EQ(family({"<|im_start|>"}), "chatml");
  EXPECT_EQ(family({"<|im_start|>", "<think>"}), "qwen3");
  EXPECT_EQ(family({"<|im_start|>", "<think>"}, {}, "qwen35moe"), "qwen3.5");
  EXPECT_EQ(family({"<|start_header_id|>"}), "llama3");
  EXPECT_EQ(family({"<|start_header_id|>", "<｜Assistant｜>"}), "deepseek3");
  EXPECT_EQ(family({"[INST]", "[SYSTEM_PROMPT]", "[ARGS]"}), "ministral3");
  EXPECT_EQ(family({"<start_of_turn>"}), "gemma");
  EXPECT_EQ(family({"a"}, {}, "gptoss"), "gpt-oss");

  EXPECT_EQ(family({"<|start_header_id|>"}, {.foreign = "<|im_start|>{{ .Prompt }}"}), "chatml");
  EXPECT_EQ(family({"<|start_header_id|>"}, {.foreign = "{{ .Prompt }}"}), "");
  EXPECT_EQ(family({"<|im_start|>"}, {.family = "qwen3-coder", .foreign = ""}), "qwen3-coder");
  EXPECT_EQ(family({"<|turn>"}, {.family = "gemma4-small", .foreign = ""}), "gemma4");
}

}  // namespace
}  // namespace ochre
