// llama-server's own routes for text and tokens.
#include <algorithm>
#include <memory>
#include <ranges>
#include <utility>

#include "server/routes/options.h"
#include "server/routes/order.h"
#include "server/routes/routes.h"

namespace ochre::server {
namespace {

// SentencePiece's tokens keep their leading space, as in llama-server.
std::string spell(const Tokenizer& tokenizer, std::span<const Token> tokens) {
  std::string text;
  for (const Token token : tokens) text += tokenizer.piece(token, true);
  return text;
}

// A path such as "timings/prompt_n" becomes a key. One that leads nowhere is left out.
Json pick(const Json& result, const std::vector<std::string>& paths) {
  Json picked = Json::object();
  for (const std::string& path : paths) {
    const Json* value = &result;
    for (const auto key : std::views::split(path, '/')) {
      const std::string name(key.begin(), key.end());
      value = value != nullptr && value->contains(name) ? &(*value)[name] : nullptr;
    }
    if (value != nullptr) picked[path] = *value;
  }
  return picked;
}

class NativeWriter : public Writer {
 public:
  NativeWriter(const ServedModel& model, const Field& body, const Order& order)
      : model_(model),
        settings_(describe_options(order.options)),
        choices_(order.choices),
        gives_likelihoods_(order.options.alternatives >= 0),
        gives_tokens_(body["return_tokens"].flag(false)),
        times_tokens_(body["timings_per_token"].flag(false)),
        wanted_(read_strings(body["response_fields"])) {
    settings_["stream"] = body["stream"].flag(false);
    for (const std::vector<Token>& prompt : order.prompts) prompts_.push_back(spell(*model.tokenizer, prompt));
  }

  std::string whole(std::span<const Answer> answers) override {
    Json results = Json::array();
    for (const Answer& answer : answers) results.push_back(result(answer, answer.pieces));
    return to_text(results.size() == 1 ? results[0] : results);
  }

  void read(const Answer& answer) override {
    Json chunk = describe(answer, {}, false);
    chunk["prompt_progress"] = describe_reading(answer);
    event(to_text(chunk));
  }

  void token(const Answer& answer) override {
    event(to_text(describe(answer, std::span(answer.pieces).last(1), true)));
  }

  void finish(const Answer& answer) override { event(to_text(result(answer, {}))); }
  void fail(const Refusal& refusal) override { event(to_text(error_body(refusal, Dialect::native))); }

 private:
  Json describe(const Answer& answer, std::span<const Piece> pieces, bool with_tokens) const {
    std::string content;
    Json tokens = Json::array();
    for (const Piece& piece : pieces) {
      content += piece.text;
      if (with_tokens) tokens.push_back(piece.token);
    }
    Json chunk;
    chunk["index"] = answer.index;
    chunk["content"] = std::move(content);
    chunk["tokens"] = std::move(tokens);
    chunk["stop"] = answer.done;
    chunk["id_slot"] = answer.slot;
    chunk["tokens_predicted"] = answer.pieces.size();
    chunk["tokens_evaluated"] = answer.prompt_length;
    if (gives_likelihoods_ && !pieces.empty()) {
      chunk["completion_probabilities"] = describe_likelihoods(*model_.tokenizer, pieces, true);
    }
    if (times_tokens_ || answer.done) chunk["timings"] = describe_timings(answer.progress);
    return chunk;
  }

  Json result(const Answer& answer, std::span<const Piece> pieces) const {
    const Progress& progress = answer.progress;
    Json result = describe(answer, pieces, gives_tokens_);
    result["model"] = model_.name;
    result["generation_settings"] = settings_;
    result["generation_settings"]["seed"] = choice_seed(settings_["seed"], answer.index % choices_);
    result["prompt"] = prompts_[answer.prompt];
    result["has_new_line"] = answer.text(Part::Kind::content).find('\n') != std::string::npos;
    result["truncated"] = progress.stop == Stop::context_full;
    result["stop_type"] = answer.cut_short() ? "limit" : progress.stop == Stop::stop_string ? "word" : "eos";
    result["stopping_word"] = progress.stop_string;
    // What the slot holds afterwards. The last token was drawn, but never read.
    result["tokens_cached"] = answer.prompt_length + std::max(progress.generated_tokens - 1, 0);
    return wanted_.empty() ? result : pick(result, wanted_);
  }

  const ServedModel& model_;
  Json settings_;
  int choices_;
  bool gives_likelihoods_;
  bool gives_tokens_;
  bool times_tokens_;
  std::vector<std::string> wanted_;
  std::vector<std::string> prompts_;
};

}  // namespace

Response native_completion(const std::shared_ptr<const ServedModel>& model, const Request& request) {
  const Field body(request.body);
  Order order = read_completion_order(*model, body);
  auto writer = std::make_unique<NativeWriter>(*model, body, order);
  return fulfil(model, request, std::move(order), std::move(writer));
}

Response tokenize(const std::shared_ptr<const ServedModel>& model, const Request& request) {
  const Field body(request.body);
  const EncodeOptions options{body["add_special"].flag(false), body["parse_special"].flag(true)};
  const bool with_pieces = body["with_pieces"].flag(false);
  // Written as text, since a tree of values would take a hundred bytes or more for each token.
  std::string list;
  for (const Token token : body["content"] ? read_tokens(*model, body["content"], options) : std::vector<Token>()) {
    if (!list.empty()) list += ',';
    if (!with_pieces) {
      list += std::to_string(token);
      continue;
    }
    const std::string text = model->tokenizer->piece(token, true);
    const Json piece = is_utf8(text) ? Json(text) : Json(std::vector<uint8_t>(text.begin(), text.end()));
    list += to_text({{"id", token}, {"piece", piece}});
  }
  return {.body = R"({"tokens":[)" + list + "]}"};
}

Response detokenize(const std::shared_ptr<const ServedModel>& model, const Request& request) {
  const Field tokens = Field(request.body)["tokens"];
  if (tokens && !(tokens.json().is_array() && std::ranges::all_of(tokens.json(), &Json::is_number))) {
    tokens.refuse("expected a list of token numbers");
  }
  return {.body = to_text({{"content", tokens ? spell(*model->tokenizer, read_tokens(*model, tokens)) : ""}})};
}

}  // namespace ochre::server
