#include <algorithm>
#include <cstdlib>

#include "base/file.h"
#include "families.h"
#include "text/chats/builtins.h"

namespace ochre {
namespace {

const std::vector<std::string> marker_spellings = {
    "<think>",    "</think>", "<tool_call>",  "</tool_call>", "<tool_response>", "</tool_response>", "<|channel>",
    "<channel|>", "<|\"|>",   "[TOOL_CALLS]", "[/THINK]",     "｜DSML｜",        "<｜tool▁sep｜>",   "<function"};
const std::vector<std::string> ordinary_spellings = {"    ", "pigment", "<table>", "</td>", "<=>", "[1]", "/nothink"};

// Both lists as user-defined tokens, and one token for each byte. Merges can spell "</think>".
const Tokenizer& get_marker_tokenizer() {
  static const Tokenizer tokenizer = [] {
    constexpr int64_t normal = 1, control = 3, user_defined = 4, byte = 6;
    std::vector<std::string> tokens;
    std::vector<int64_t> types;
    const auto add_tokens = [&](const std::vector<std::string>& spellings, int64_t type) {
      tokens.insert(tokens.end(), spellings.begin(), spellings.end());
      types.resize(tokens.size(), type);
    };
    add_tokens({"<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"}, control);
    add_tokens(marker_spellings, user_defined);
    add_tokens(ordinary_spellings, user_defined);
    add_tokens({"@@end@@"}, user_defined);
    add_tokens({"▁", "</", "</t", "</th", "</thi", "</thin", "</think"}, normal);
    for (int value = 0; value < 256; ++value) add_tokens({std::format("<0x{:02X}>", value)}, byte);
    return Tokenizer({"vocabulary",
                      {{"tokenizer.ggml.model", gguf::Value::text("llama")},
                       {"tokenizer.ggml.tokens", gguf::Value::texts(tokens)},
                       {"tokenizer.ggml.token_type", gguf::Value::i32s(types)},
                       {"tokenizer.ggml.add_space_prefix", gguf::Value::boolean(false)}}});
  }();
  return tokenizer;
}

ChatTemplate compile_template(const std::string& name_or_source) {
  const std::string source = builtin_template(name_or_source).value_or(TemplateSource{name_or_source}).text;
  return {source, "template", get_marker_tokenizer(), {}};
}

Json make_message(std::string_view role, std::string_view content) {
  return {{"role", role}, {"content", content}};
}

int count_token(const ChatTemplate& model, const std::vector<Json>& messages, std::string_view spelling,
                const Json& offered_tools = {}) {
  const Token token = get_marker_tokenizer().encode(spelling, {.add_special = false}).at(0);
  return static_cast<int>(
      std::ranges::count(model.prompt({.messages = messages, .tools = offered_tools}).tokens, token));
}

// `text` is in every field that a user or a tool controls.
int count_token_in_tool_use(const ChatTemplate& model, const std::string& text, std::string_view spelling) {
  Json offered_tools = tools();
  offered_tools[0]["function"]["description"] = "a" + text;
  const Json function = {{"name", "forecast"}, {"arguments", {{"city", "a" + text}}}};
  const Json call = {{"role", "assistant"}, {"tool_calls", Json::array({{{"id", "a"}, {"function", function}}})}};
  return count_token(model,
                     {make_message("system", "a" + text), make_message("user", "a" + text), call,
                      make_message("tool", text), make_message("tool", text)},
                     spelling, offered_tools);
}

void expect_markers_to_stay_text(const ChatTemplate& model) {
  for (const std::string& spelling : marker_spellings) {
    EXPECT_EQ(count_token_in_tool_use(model, spelling, spelling), count_token_in_tool_use(model, "b", spelling))
        << spelling;
  }
}

TEST(Markers, StayTextInEveryFieldOfEveryFamily) {
  for (const char* name : {"chatml", "qwen3", "qwen3.5", "llama2", "gemma4", "deepseek3", "ministral3", "gpt-oss"}) {
    SCOPED_TRACE(name);
    expect_markers_to_stay_text(compile_template(name));
  }
  for (const auto& [format, source] : families()) {
    SCOPED_TRACE(format);
    expect_markers_to_stay_text(compile_template(source));
  }
}

TEST(Markers, OrdinaryAddedTokensAreKept) {
  const ChatTemplate model = compile_template("qwen3");
  for (const std::string& spelling : ordinary_spellings) {
    EXPECT_EQ(count_token(model, {make_message("user", "a" + spelling + "b")}, spelling), 1) << spelling;
  }
}

TEST(Markers, ADelimiterOfAnyShapeIsAMarkerIfTheTemplateWritesIt) {
  const std::vector<Json> messages = {make_message("user", "@@end@@ @@end@@")};
  EXPECT_EQ(count_token(compile_template("{{ messages[0].content }}@@end@@"), messages, "@@end@@"), 1);
  EXPECT_EQ(count_token(compile_template("qwen3"), messages, "@@end@@"), 2);
}

TEST(Markers, AreNotAssembledFromAdjacentMessages) {
  const ChatTemplate model = compile_template("{% for m in messages %}{{ m.content }}{% endfor %}");
  EXPECT_EQ(count_token(model, {make_message("user", "<tool_"), make_message("user", "call>")}, "<tool_call>"), 0);
}

TEST(Markers, OnlyTheOuterPairOfAToolResponseIsStructural) {
  const auto count_closing_tags = [](const ChatTemplate& model, std::string_view text) {
    return count_token(model, {make_message("user", "Q"), make_message("assistant", "A"), make_message("user", text)},
                       "</tool_response>");
  };
  const std::string nested = "<tool_response>a</tool_response><tool_response>b</tool_response>";
  EXPECT_EQ(count_closing_tags(compile_template("qwen3"), nested), 1);
  EXPECT_EQ(count_closing_tags(compile_template("qwen3"), "See " + nested), 0);
  EXPECT_EQ(count_closing_tags(compile_template("qwen3"), nested + "\n"), 0);
  EXPECT_EQ(count_closing_tags(compile_template("chatml"), nested), 0);

  const char* const checkout = std::getenv("LLAMA_CPP_SOURCE");
  if (checkout == nullptr) return;
  const auto load_published = [&](std::string_view name) {
    return compile_template(read_text(std::format("{}/models/templates/{}.jinja", checkout, name)));
  };
  EXPECT_EQ(count_closing_tags(load_published("Qwen-Qwen3-0.6B"), nested), 1);
  EXPECT_EQ(count_closing_tags(load_published("Qwen3.5-4B"), nested + "\n"), 1);  // it trims the content first
  EXPECT_EQ(count_closing_tags(load_published("Qwen-Qwen2.5-7B-Instruct"), nested), 0);
}

TEST(Markers, AnAnswerKeepsItsOwn) {
  const ChatTemplate model = compile_template("chatml");
  const std::string answer = "<think>a</think><tool_call>b</tool_call></tool_response><|im_end|>";
  // The user's identical text is not trusted with it.
  const std::vector<Json> history = {make_message("user", "Q"), make_message("assistant", answer),
                                     make_message("user", answer)};
  EXPECT_EQ(count_token(model, history, "</think>"), 1);
  EXPECT_EQ(count_token(model, history, "<tool_call>"), 1);
  EXPECT_EQ(count_token(model, history, "</tool_response>"), 0);
  EXPECT_EQ(count_token(model, history, "<|im_end|>"), 3);
  const std::vector<Json> prefill = {make_message("user", "Q"), make_message("assistant", answer)};
  EXPECT_EQ(count_token(compile_template("qwen3"), prefill, "</think>"), 1);
  EXPECT_EQ(count_token(compile_template("qwen3"), prefill, "<tool_call>"), 1);
}

TEST(Markers, TheFallbackToolSyntaxIsStructural) {
  const ChatTemplate model = compile_template("llama2");
  EXPECT_EQ(count_token_in_tool_use(model, "</tool_call>", "</tool_call>"), 2);  // the example and the call
  EXPECT_EQ(count_token_in_tool_use(model, "</tool_response>", "</tool_response>"), 1);
}

}  // namespace
}  // namespace ochre
