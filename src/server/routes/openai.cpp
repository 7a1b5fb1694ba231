// Chat completions and completions, which share their envelope.
#include <algorithm>
#include <ctime>
#include <memory>
#include <utility>

#include "server/routes/content.h"
#include "server/routes/conversation.h"
#include "server/routes/limits.h"
#include "server/routes/options.h"
#include "server/routes/order.h"
#include "server/routes/routes.h"
#include "server/serialized_array.h"
#include "text/replies/tools.h"

namespace ochre::server {
namespace {

Json describe_usage(std::span<const Answer> answers) {
  const Usage usage(answers);
  return {{"completion_tokens", usage.generated},
          {"prompt_tokens", usage.prompt},
          {"total_tokens", usage.prompt + usage.generated},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached}}}};
}

class ChoiceWriter : public Writer {
 public:
  struct Names {
    std::string_view id, whole, chunk;
  };

  ChoiceWriter(const ServedModel& model, const Field& body, const Order& order, const Names& names)
      : tokenizer_(*model.tokenizer),
        gives_likelihoods_(order.options.alternatives >= 0),
        gives_usage_(body["stream_options"]["include_usage"].flag(false)),
        times_tokens_(body["timings_per_token"].flag(false)),
        envelope_(to_text({{"id", std::string(names.id) + random_id()},
                           {"object", body["stream"].flag(false) ? names.chunk : names.whole},
                           {"created", std::time(nullptr)},
                           {"model", model.name},
                           {"system_fingerprint", model.build}})) {
    envelope_.back() = ',';
  }

  std::string whole(std::span<const Answer> answers) override {
    Json choices = Json::array();
    for (const Answer& answer : answers) choices.push_back(whole_choice(answer));
    return summary(std::move(choices), answers);
  }

  void end(std::span<const Answer> answers) override {
    if (gives_usage_) event(summary(Json::array(), answers));
    event("[DONE]");
  }

 protected:
  virtual Json whole_choice(const Answer& answer) = 0;

  static Json choice(const Answer& answer, const char* key, Json value, Json likelihoods = nullptr) {
    Json choice;
    choice["index"] = answer.index;
    choice[key] = std::move(value);
    choice["logprobs"] = std::move(likelihoods);
    choice["finish_reason"] = answer.done ? Json(answer.finish_reason()) : Json();
    return choice;
  }

  void chunk(const Answer& answer, Json choice, Json members = nullptr) {
    members["choices"].push_back(std::move(choice));
    const bool is_last = !members["choices"][0]["finish_reason"].is_null();
    if (times_tokens_ || (is_last && !gives_usage_)) members["timings"] = describe_timings(answer.progress);
    event(enclose(members));
  }

  std::string enclose(const Json& members) const { return envelope_ + to_text(members).substr(1); }

  const Tokenizer& tokenizer_;
  bool gives_likelihoods_;
  bool gives_usage_;

 private:
  std::string summary(Json choices, std::span<const Answer> answers) const {
    Json members;
    members["choices"] = std::move(choices);
    members["usage"] = describe_usage(answers);
    members["timings"] = describe_timings(answers[0].progress);
    return enclose(members);
  }

  bool times_tokens_;
  std::string envelope_;  // the members that every chunk repeats, as the text of an open object
};

class ChatWriter : public ChoiceWriter {
 public:
  ChatWriter(const ServedModel& model, const Field& body, const Order& order)
      : ChoiceWriter(model, body, order, {"chatcmpl-", "chat.completion", "chat.completion.chunk"}) {}

  void begin(const Answer& answer) override {
    Json members;
    members["choices"].push_back(choice(answer, "delta", {{"role", "assistant"}, {"content", nullptr}}));
    event(enclose(members));
  }

  void read(const Answer& answer) override {
    chunk(answer, choice(answer, "delta", Json::object()), {{"prompt_progress", describe_reading(answer)}});
  }

  void open(const Answer& answer, const Part& part) override {
    if (part.kind == Part::Kind::call) add_call_delta(answer, describe_call(part.call_id, part.name, ""));
  }

  void grow(const Answer& answer, const Part& part, std::string_view text) override {
    if (part.kind == Part::Kind::call) {
      add_call_delta(answer, {{"function", {{"arguments", text}}}});
    } else {
      deltas_.emplace_back()[part.kind == Part::Kind::content ? "content" : "reasoning_content"] = text;
    }
  }

  void token(const Answer& answer) override {
    const bool has_likelihood = gives_likelihoods_ && !tokenizer_.ends_generation(answer.pieces.back().token);
    if (has_likelihood && deltas_.empty()) deltas_.push_back(Json::object());
    flush(answer, has_likelihood ? likelihoods(std::span(answer.pieces).last(1)) : Json());
  }

  void finish(const Answer& answer) override {
    flush(answer, nullptr);
    chunk(answer, choice(answer, "delta", Json::object()));
  }

 private:
  Json whole_choice(const Answer& answer) override {
    const std::string content = answer.text(Part::Kind::content);
    const std::string reasoning = answer.text(Part::Kind::reasoning);
    Json message = {{"role", "assistant"}, {"content", content}};
    if (!reasoning.empty()) message["reasoning_content"] = reasoning;
    for (const Part& part : answer.parts) {
      if (part.kind != Part::Kind::call) continue;
      message["tool_calls"].push_back(describe_call(part.call_id, part.name, part.text));
    }
    return choice(answer, "message", std::move(message), gives_likelihoods_ ? likelihoods(answer.pieces) : Json());
  }

  Json likelihoods(std::span<const Piece> pieces) const {
    Json all;
    all["content"] = describe_likelihoods(tokenizer_, pieces);
    return all;
  }

  void add_call_delta(const Answer& answer, Json call) {
    call["index"] = answer.calls - 1;
    deltas_.emplace_back()["tool_calls"].push_back(std::move(call));
  }

  void flush(const Answer& answer, Json likelihoods) {
    for (Json& delta : deltas_) {
      Json unfinished = choice(answer, "delta", std::move(delta), std::exchange(likelihoods, nullptr));
      unfinished["finish_reason"] = nullptr;
      chunk(answer, std::move(unfinished));
    }
    deltas_.clear();
  }

  std::vector<Json> deltas_;  // of the present token
};

class CompletionWriter : public ChoiceWriter {
 public:
  CompletionWriter(const ServedModel& model, const Field& body, const Order& order)
      : ChoiceWriter(model, body, order, {"cmpl-", "text_completion", "text_completion"}),
        offsets_(order.prompts.size() * order.choices) {}

  void read(const Answer& answer) override {
    chunk(answer, choice(answer, "text", ""), {{"prompt_progress", describe_reading(answer)}});
  }

  void token(const Answer& answer) override {
    const std::span<const Piece> last = std::span(answer.pieces).last(1);
    if (last[0].text.empty() && !gives_likelihoods_) return;
    chunk(answer, choice(answer, "text", last[0].text, likelihoods(answer, last)));
  }

  // As in llama-server, the last chunk has the usage even if nobody asks.
  void finish(const Answer& answer) override {
    chunk(answer, choice(answer, "text", ""), gives_usage_ ? Json() : Json{{"usage", describe_usage({&answer, 1})}});
  }

 private:
  Json whole_choice(const Answer& answer) override {
    return choice(answer, "text", answer.text(Part::Kind::content), likelihoods(answer, answer.pieces));
  }

  // OpenAI's four lists, and llama-server's `content`.
  Json likelihoods(const Answer& answer, std::span<const Piece> pieces) {
    if (!gives_likelihoods_) return nullptr;
    Json all;
    for (const char* key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"}) all[key] = Json::array();
    SerializedArray entries, alternatives;
    for (const Piece& piece : pieces) {
      if (tokenizer_.ends_generation(piece.token)) continue;
      const Json entry = describe_logprob(tokenizer_, piece);
      entries.push_back(entry);
      Json others = Json::object();
      for (const Json& other : entry["top_logprobs"]) {
        others.emplace(other["token"].get<std::string>(), Json(other["logprob"]));
      }
      all["tokens"].push_back(entry["token"]);
      all["token_logprobs"].push_back(entry["logprob"]);
      alternatives.push_back(others);
      all["text_offset"].push_back(offsets_[answer.index]);
      const auto starts_character = [](const Json& byte) { return (byte.get<int>() & 0xC0) != 0x80; };
      offsets_[answer.index] += std::ranges::count_if(entry["bytes"], starts_character);
    }
    all["top_logprobs"] = std::move(alternatives).to_json();
    all["content"] = std::move(entries).to_json();
    return all;
  }

  std::vector<int64_t> offsets_;  // characters of each answer so far
};

void add_chat_message(const Field& message, Conversation& conversation) {
  Json converted = message.object();
  const std::string_view role = message["role"].text("");
  const Field content = message["content"];
  if (content.json().is_array() || (role == "tool" && content.json().is_object())) {
    std::vector<Field> blocks;
    for (const Field& block : list_result_blocks(content)) {
      if (role == "assistant" && member_of(block.json(), "type") == "thinking") {
        for (const Field& part : list_result_blocks(block["thinking"]))
          append_reasoning(converted, convert_block(part).text);
      } else {
        blocks.push_back(block);
      }
    }
    converted["content"] = conversation.read_blocks(role, blocks);
  }
  if (message["audio"] && content.blank()) {
    converted["content"] =
        convert_block(Field(Json{{"type", "audio"}, {"transcript", message["audio"]["transcript"].text("")}})).text;
  }
  conversation.chat.messages.push_back(std::move(converted));
}

Conversation read_chat(const ServedModel& model, const Field& body) {
  Conversation conversation(model, body);
  const Field messages = body["messages"];
  if (!messages.json().is_array() || messages.blank()) messages.expected("a list with at least one message");
  for (const Field& message : messages.items(max_message_count)) add_chat_message(message, conversation);
  for (const Field& tool : body["tools"].items(max_tool_count)) {
    tool["type"].word({"function"}, "function");
    conversation.add_tool(tool["function"]["name"], tool.json());
  }
  conversation.read_tool_choice();
  if (const Field choice = body["function_call"];
      choice && choice.json() != "auto" && (choice.json() != "none" || !body["tools"].blank())) {
    choice.refuse("is not supported; use tool_choice");
  }
  if (const Field functions = body["functions"]; !functions.blank()) functions.refuse("is not supported; use tools");
  return conversation;
}

}  // namespace

Order read_chat_order(const ServedModel& model, const Field& body) {
  for (const Field& modality : body["modalities"].items()) modality.word({"text"});
  if (const Field search = body["web_search_options"]) search.refuse("is not supported; offer a search tool instead");
  if (const Field top = body["top_logprobs"]; top && top.json() != 0 && body["logprobs"].blank()) {
    top.refuse("needs logprobs to be true");
  }
  const int choices = read_choices(body);
  Order order = read_chat(model, body).order();
  order.choices = choices;
  return order;
}

Response chat_completions(const std::shared_ptr<const ServedModel>& model, const Request& request) {
  const Field body(request.body);
  Order order = read_chat_order(*model, body);
  auto writer = std::make_unique<ChatWriter>(*model, body, order);
  return fulfil(model, request, std::move(order), std::move(writer));
}

Response count_chat_tokens(const std::shared_ptr<const ServedModel>& model, const Request& request) {
  return read_chat(*model, Field(request.body)).count_tokens();
}

Response completions(const std::shared_ptr<const ServedModel>& model, const Request& request) {
  const Field body(request.body);
  Order order = read_completion_order(*model, body);
  auto writer = std::make_unique<CompletionWriter>(*model, body, order);
  return fulfil(model, request, std::move(order), std::move(writer));
}

Response apply_template(const std::shared_ptr<const ServedModel>& model, const Request& request) {
  return {.body = to_text({{"prompt", read_chat(*model, Field(request.body)).prompt().text}})};
}

}  // namespace ochre::server
