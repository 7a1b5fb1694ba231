// Writes the body and the events of OpenAI's Responses.
#include <ctime>
#include <memory>
#include <optional>
#include <utility>

#include "server/routes/limits.h"
#include "server/routes/options.h"
#include "server/routes/order.h"
#include "server/routes/responses_request.h"
#include "server/routes/routes.h"

namespace ochre::server {
namespace {

Json describe_usage(const Answer& answer) {
  size_t reasoning = 0;
  for (const Part& part : answer.parts) {
    if (part.kind == Part::Kind::reasoning) reasoning += part.end_piece - part.first_piece;
  }
  const Usage usage({&answer, 1});
  return {{"input_tokens", usage.prompt},
          {"input_tokens_details", {{"cached_tokens", usage.cached}, {"cache_write_tokens", 0}}},
          {"output_tokens", usage.generated},
          {"output_tokens_details", {{"reasoning_tokens", reasoning}}},
          {"total_tokens", usage.prompt + usage.generated}};
}

class ResponseWriter : public Writer {
 public:
  ResponseWriter(const ServedModel& model, const Field& body, const Order& order, ResponseTools tools)
      : tokenizer_(*model.tokenizer),
        tools_(std::move(tools)),
        gives_likelihoods_(order.options.alternatives >= 0),
        times_tokens_(body["timings_per_token"].flag(false)) {
    response_ = {{"id", "resp_" + random_id()},
                 {"object", "response"},
                 {"created_at", std::time(nullptr)},
                 {"status", "in_progress"},
                 {"model", model.name},
                 {"output", Json::array()},
                 // No "error": lemonade takes even a null one for a failure.
                 {"incomplete_details", nullptr},
                 {"usage", nullptr},
                 {"store", false},
                 {"temperature", order.options.sampler.temperature},
                 {"top_p", order.options.sampler.top_p}};
    response_.update(describe_response_settings(body));
  }

  std::string whole(std::span<const Answer> answers) override {
    complete(answers[0]);
    response_["timings"] = describe_timings(answers[0].progress);
    return to_text(response_);
  }

  void start() override {
    emit("response.created", {{"response", response_}});
    ping();
  }

  void read(const Answer& answer) override {
    emit("response.in_progress", {{"response", response_}, {"prompt_progress", describe_reading(answer)}});
  }

  void open(const Answer& answer, const Part& part) override {
    emit("response.output_item.added",
         {{"output_index", answer.parts.size() - 1}, {"item", item(answer, part, false)}});
    reported_ = part.first_piece;
    if (part.kind == Part::Kind::call) return;
    emit_about(answer, "response.content_part.added", "part", content(answer, part, false));
  }

  void grow(const Answer& answer, const Part& part, std::string_view text) override {
    if (!is_custom(part)) emit_about(answer, stem(part) + ".delta", "delta", text, reported_);
    reported_ = part.end_piece;
  }

  void close(const Answer& answer, const Part& part) override {
    if (is_custom(part)) {
      const Json input = custom_input(part);
      emit_about(answer, stem(part) + ".delta", "delta", input);
      if (!answer.is_incomplete(part)) emit_about(answer, stem(part) + ".done", "input", input);
    } else if (part.kind == Part::Kind::call) {
      if (!answer.is_incomplete(part)) emit_about(answer, stem(part) + ".done", "arguments", part.text);
    } else {
      emit_about(answer, stem(part) + ".done", "text", part.text, part.first_piece);
      emit_about(answer, "response.content_part.done", "part", content(answer, part, true));
    }
    emit("response.output_item.done", {{"output_index", answer.parts.size() - 1}, {"item", item(answer, part, true)}});
  }

  void finish(const Answer& answer) override {
    complete(answer);
    emit(answer.is_incomplete() ? "response.incomplete" : "response.completed",
         {{"response", response_}, {"timings", describe_timings(answer.progress)}});
  }

  // An event and not a comment, since clients time the gaps between events.
  void ping() override { emit("response.in_progress", {{"response", response_}}); }

  void fail(const Refusal& refusal) override {
    emit("error", error_body(refusal, Dialect::responses));
    response_["status"] = "failed";
    response_["error"] = {{"code", "server_error"}, {"message", refusal.what()}};
    emit("response.failed", {{"response", response_}});
  }

  bool repeats_logprobs() const override { return true; }

 private:
  void complete(const Answer& answer) {
    response_["status"] = answer.is_incomplete() ? "incomplete" : "completed";
    if (answer.is_incomplete()) {
      // The protocol has no reason for a stop string or an end token inside a call.
      response_["incomplete_details"] = {{"reason", answer.cut_short() ? Json("max_output_tokens") : Json()}};
    } else {
      response_["completed_at"] = std::time(nullptr);
    }
    for (const Part& part : answer.parts) response_["output"].push_back(item(answer, part, true));
    response_["usage"] = describe_usage(answer);
  }

  // A model may call a tool that it was not given.
  ResponseTool tool(const Part& part) const {
    const auto found = tools_.find(part.name);
    return found == tools_.end() ? ResponseTool{part.name} : found->second;
  }

  bool is_custom(const Part& part) const { return part.kind == Part::Kind::call && tool(part).is_custom; }

  static Json custom_input(const Part& part) {
    const Json input = parse_arguments(part.text)["input"];
    return input.is_string() ? input : Json(part.text);
  }

  static std::string item_id(const Part& part) {
    return (part.kind == Part::Kind::reasoning ? "rs_" : part.kind == Part::Kind::content ? "msg_" : "fc_") + part.id;
  }

  std::string stem(const Part& part) const {
    if (part.kind == Part::Kind::reasoning) return "response.reasoning_text";
    if (part.kind == Part::Kind::content) return "response.output_text";
    return is_custom(part) ? "response.custom_tool_call_input" : "response.function_call_arguments";
  }

  Json likelihoods(const Answer& answer, size_t first, size_t end) const {
    if (!gives_likelihoods_) return Json::array();
    return describe_likelihoods(tokenizer_, std::span(answer.pieces).subspan(first, end - first));
  }

  Json content(const Answer& answer, const Part& part, bool closed) const {
    if (part.kind == Part::Kind::reasoning) return {{"type", "reasoning_text"}, {"text", part.text}};
    return {{"type", "output_text"},
            {"text", part.text},
            {"annotations", Json::array()},
            {"logprobs", likelihoods(answer, part.first_piece, closed ? part.end_piece : part.first_piece)}};
  }

  Json item(const Answer& answer, const Part& part, bool closed) const {
    const bool is_cut = answer.is_incomplete(part);
    Json item = {{"id", item_id(part)}, {"status", !closed ? "in_progress" : is_cut ? "incomplete" : "completed"}};
    if (part.kind == Part::Kind::call) {
      const ResponseTool called = tool(part);
      item["type"] = called.is_custom ? "custom_tool_call" : "function_call";
      item["call_id"] = part.call_id;
      item["name"] = called.name;
      if (!called.space.empty()) item["namespace"] = called.space;
      item[called.is_custom ? "input" : "arguments"] = called.is_custom ? custom_input(part) : Json(part.text);
      return item;
    }
    if (part.kind == Part::Kind::reasoning) {
      item.update({{"type", "reasoning"}, {"summary", Json::array()}, {"encrypted_content", ""}});
    } else {
      item.update({{"type", "message"}, {"role", "assistant"}});
    }
    item["content"] = closed ? Json::array({content(answer, part, true)}) : Json::array();
    return item;
  }

  void emit(const std::string& type, Json data) {
    data["type"] = type;
    data["sequence_number"] = sequence_++;
    named_event(data);
  }

  // An event about the answer's last part. Text comes with the likelihoods of the tokens from `first_piece` on.
  void emit_about(const Answer& answer, const std::string& type, const char* key, Json value,
                  std::optional<size_t> first_piece = {}) {
    const Part& part = answer.parts.back();
    Json data;
    data["item_id"] = item_id(part);
    data["output_index"] = answer.parts.size() - 1;
    if (part.kind != Part::Kind::call) data["content_index"] = 0;
    if (part.kind == Part::Kind::call && type.ends_with(".done")) data["name"] = tool(part).name;
    data[key] = std::move(value);
    if (part.kind == Part::Kind::content && first_piece) {
      data["logprobs"] = likelihoods(answer, *first_piece, part.end_piece);
    }
    if (times_tokens_) data["timings"] = describe_timings(answer.progress);
    emit(type, std::move(data));
  }

  const Tokenizer& tokenizer_;
  ResponseTools tools_;
  bool gives_likelihoods_;
  bool times_tokens_;
  Json response_;
  int sequence_ = 0;
  size_t reported_ = 0;  // pieces whose text has been sent
};

}  // namespace

Response responses(const std::shared_ptr<const ServedModel>& model, const Request& request) {
  const Field body(request.body);
  require_single_choice(body);
  ResponseTools tools;
  Order order = read_response_request(*model, body, tools).order();
  for (const Field& extra : body["include"].items()) {
    if (extra.text() != "message.output_text.logprobs") continue;
    order.options.alternatives = 0;
    body["top_logprobs"].read(order.options.alternatives, 0, most_alternatives);
  }
  auto writer = std::make_unique<ResponseWriter>(*model, body, order, std::move(tools));
  return fulfil(model, request, std::move(order), std::move(writer));
}

Response count_response_tokens(const std::shared_ptr<const ServedModel>& model, const Request& request) {
  ResponseTools tools;
  return read_response_request(*model, Field(request.body), tools).count_tokens();
}

}  // namespace ochre::server
