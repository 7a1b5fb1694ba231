#include <random>

#include "fuzz/subjects.h"
#include "text/chat.h"
#include "text/grammar/grammar.h"
#include "text/grammar/schema.h"
#include "text/jinja/template.h"
#include "text/pretokenizer.h"
#include "text/replies/syntax.h"
#include "text/replies/tools.h"

namespace ochre::fuzz {
namespace {

gguf::Value to_value(const Json& json) {
  const auto all = [&](bool (Json::*is)() const) {
    return json.is_array() && std::all_of(json.begin(), json.end(), std::mem_fn(is));
  };
  if (json.is_string()) return gguf::Value::text(json);
  if (json.is_boolean()) return gguf::Value::boolean(json);
  if (json.is_number_integer()) return {gguf::ValueType::i64, json.get<int64_t>()};
  if (all(&Json::is_string)) return gguf::Value::texts(json);
  if (all(&Json::is_number_integer)) return gguf::Value::i32s(json);
  if (all(&Json::is_number)) return gguf::Value::f32s(json);
  return gguf::Value::f32(NAN);
}

// Follows the text as far as it is allowed, and then goes on at random. The mask and `accept` must agree.
void walk(const std::string& gbnf, std::string_view text) {
  static const auto trie = std::make_shared<TokenTrie>(plain_tokenizer(), plain_tokenizer().size());
  Constraint constraint(std::make_shared<Grammar>(gbnf, trie));
  for (const char byte : text.substr(0, 200)) {
    if (!constraint.accept(static_cast<uint8_t>(byte))) break;
  }
  std::minstd_rand random(text.size());
  for (int step = 0; step < 12; ++step) {
    const std::span<const uint32_t> lent = constraint.allowed();
    const std::vector<uint32_t> mask(lent.begin(), lent.end());
    const auto is_allowed = [&](Token token) { return (mask[token / 32] >> token % 32 & 1) != 0; };
    auto token = static_cast<Token>(random() % trie->size());
    require(Constraint(constraint).accept(token) == is_allowed(token), "the mask is wrong");
    while (!is_allowed(token)) token = (token + 1) % trie->size();
    if (plain_tokenizer().ends_generation(token)) return;
    require(constraint.accept(token), "an allowed token is refused");
  }
}

}  // namespace

// The JSON is a file's metadata, and the tail a text.
void tokenizer(const Input& input) {
  if (!input.tree.is_object()) return;
  gguf::Metadata metadata;
  for (const auto& [key, value] : input.tree.items()) metadata.values["tokenizer.ggml." + key] = to_value(value);
  const Tokenizer made(metadata);
  for (const bool special : {false, true}) {
    for (const Token token : made.encode(input.tail, {.add_special = special, .parse_special = special}))
      require(token >= 0 && token < made.size(), "a token is outside the vocabulary");
  }
  for (Token token = 0; token < made.size(); ++token) made.piece(token, true);
  made.find_control_text(input.tail);
  const TokenTrie trie(made, made.size());
}

// The JSON is a chat, and the tail a template.
void chat_template(const Input& input) {
  if (!input.tree.is_object()) return;
  const std::string source(input.tail);
  allowing_refusal([&] { jinja::Template(source, "t").render(input.tree, [](auto...) { return true; }); });
  if (source.find("messages") == std::string::npos) return;
  const ChatTemplate made(source, "t", plain_tokenizer(), Json::object());
  const Chat chat{member_of(input.tree, "messages"), member_of(input.tree, "tools")};
  made.boundaries(chat, made.prompt(chat));
}

// The JSON is a syntax and rules, and the tail a reply, which must parse alike in one piece and in many.
void reply(const Input& input) {
  const auto number = [&](const char* key) {
    const Json& value = member_of(input.tree, key);
    return value.is_number_integer() ? value.get<uint64_t>() : 0;
  };
  const CallSyntax& calls = call_syntaxes[number("syntax") % std::size(call_syntaxes)];
  const ReasoningSyntax* others[] = {&think_tags, &think_brackets, nullptr};
  const ReplyFormat format(&calls, &calls == &addressed_calls ? &channels : others[number("reasoning") % 3],
                           plain_tokenizer());
  const Json& opening = member_of(input.tree, "opening");
  const ReplyRules rules{.tools = member_of(input.tree, "tools"),
                         .choice = static_cast<ToolChoice>(number("choice") % 3),
                         .parallel = number("flags") % 2 == 0,
                         .extracts_reasoning = number("flags") % 4 < 2,
                         .opening = opening.is_string() ? opening : ""};
  // The engine gives the parser whole characters.
  std::vector<std::string_view> characters;
  std::string text;
  for (std::string_view rest = input.tail; !rest.empty();) {
    const size_t bytes = character_bytes(rest);
    if (bytes > 0) text += characters.emplace_back(rest.substr(0, bytes));
    rest.remove_prefix(std::max<size_t>(bytes, 1));
  }
  ReplyParser whole(format, rules), streamed(format, rules);
  whole.push(text);
  whole.finish();
  for (const std::string_view character : characters) streamed.push(character);
  streamed.finish();
  require(whole.reply() == streamed.reply(), "streaming changes the reply");
  if (text.size() % 8 != 0) return;  // the rest takes ten times as long
  if (const std::string gbnf = format.grammar(rules); !gbnf.empty()) walk(gbnf, text);
}

// The JSON is a schema and the tail a text. With no schema, the tail is GBNF.
void grammar(const Input& input) {
  if (input.tree.is_null() || input.tree.is_discarded()) return walk(std::string(input.tail), "");
  GrammarBuilder builder;
  const Strictness strictness = input.line.size() % 2 == 0 ? Strictness::refuse : Strictness::relax;
  walk(builder.finish(builder.json(input.tree, strictness)), input.tail);
}

}  // namespace ochre::fuzz
