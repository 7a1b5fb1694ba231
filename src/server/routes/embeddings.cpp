#include "server/routes/embeddings.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <format>
#include <iterator>
#include <memory>
#include <utility>

#include "server/routes/base64.h"
#include "server/routes/limits.h"
#include "server/routes/options.h"
#include "server/routes/routes.h"

namespace ochre::server {
namespace {

// Bounds the memory of one response with pooling type `none`: tokens times the embedding width.
constexpr size_t max_unpooled_value_count = size_t{1} << 24;

// llama-server's `embd_normalize`: -1 is none, 0 scales the largest to 32,760, and any other is a p-norm.
void normalise(std::vector<float>& values, int norm) {
  if (norm < 0) return;
  double largest = 0;
  for (const float value : values) largest = std::max<double>(largest, std::abs(value));
  if (largest == 0) return;
  double sum = 0;
  for (const float value : values) sum += std::pow(std::abs(value) / largest, norm);
  const double length = norm == 0 ? largest / 32760 : largest * std::pow(sum, 1.0 / norm);
  for (float& value : values) value = static_cast<float>(value / length);
}

// Writes the text itself: Json would widen each float to a double, and print twice the digits.
class EmbeddingWriter : public Writer {
 public:
  EmbeddingWriter(const ServedModel& model, const Field& body, bool is_native)
      : name_(model.name),
        is_native_(is_native),
        hidden_width_(model.engine->model().plan.hidden_width()),
        in_base64_(body["encoding_format"].word({"float", "base64"}, "float") == "base64" && !is_native),
        shape_(model, body) {}

  std::string whole(std::span<const Answer> answers) override {
    std::string list;
    for (const Answer& answer : answers) {
      if (!list.empty()) list += ',';
      list += is_native_ ? std::format(R"({{"index":{},"embedding":[{}]}})", answer.index, format_vectors(answer))
                         : std::format(R"({{"object":"embedding","index":{},"embedding":{}}})", answer.index,
                                       format_vectors(answer));
    }
    if (is_native_) return '[' + list + ']';
    return std::format(
        R"({{"object":"list","model":{0},"usage":{{"prompt_tokens":{1},"total_tokens":{1}}},"data":[{2}]}})",
        to_text(name_), Usage(answers).prompt, list);
  }

 private:
  // One vector, or with pooling type `none`, one for each token, separated by commas.
  std::string format_vectors(const Answer& answer) const {
    std::string text;
    for (size_t offset = 0; offset < answer.embedding.size(); offset += hidden_width_) {
      if (offset > 0) text += ',';
      text += format_vector(shape_.apply(std::span(answer.embedding).subspan(offset, hidden_width_)));
    }
    return text;
  }

  std::string format_vector(const std::vector<float>& values) const {
    static_assert(std::endian::native == std::endian::little);
    if (in_base64_) return '"' + encode_base64(std::as_bytes(std::span(values))) + '"';
    std::string text;
    // A whole number keeps its point, so that a typed client reads a float.
    for (const float value : values) {
      std::format_to(std::back_inserter(text), "{}{}{}", text.empty() ? '[' : ',', value,
                     value == std::trunc(value) && std::abs(value) < 1e5F ? ".0" : "");
    }
    return text + ']';
  }

  std::string name_;
  bool is_native_;
  size_t hidden_width_;
  bool in_base64_;
  EmbeddingShape shape_;
};

// vLLM's fields that would change the result. Their default values are accepted.
void refuse_unsupported_embedding_fields(const Field& body) {
  for (const char* key : {"truncate_prompt_tokens", "messages"}) {
    if (!body[key].blank()) body[key].refuse("is not supported; leave it out");
  }
  for (const char* key : {"normalize", "use_activation"}) {
    if (!body[key].flag(true)) body[key].refuse("false is not supported; set embd_normalize to -1");
  }
  if (const Field field = body["add_special_tokens"]; !field.flag(true))
    field.refuse("false is not supported; send token ids as the input");
  body["embed_dtype"].word({"float32"}, "float32");
  body["endianness"].word({"native", "little"}, "native");
}

void check_unpooled_size(const ServedModel& model, const Order& order, const Field& input) {
  const size_t max_token_count = max_unpooled_value_count / model.engine->model().plan.hidden_width();
  size_t token_count = 0;
  for (const std::vector<Token>& prompt : order.prompts) token_count += prompt.size();
  if (token_count <= max_token_count) return;
  throw Refusal(400, input.name(),
                std::format("has {} tokens, and pooling type 'none' allows {} in one request; split the request",
                            token_count, max_token_count));
}

Response embed(const std::shared_ptr<const ServedModel>& model, const Request& request, bool is_native) {
  const Field body(request.body);
  auto writer = std::make_unique<EmbeddingWriter>(*model, body, is_native);
  const Field input = is_native ? body.any_of({"content", "input"}) : body.any_of({"input", "content"});
  return fulfil(model, request, read_embedding_order(*model, body, input, is_native), std::move(writer));
}

}  // namespace

Order read_embedding_order(const ServedModel& model, const Field& body, const Field& input, bool allows_unpooled) {
  refuse_unsupported_embedding_fields(body);
  const Pooling pooling = model.engine->get_pooling();
  if (pooling == Pooling::none && !allows_unpooled) {
    throw Refusal(400, "",
                  "pooling type 'none' gives one vector for each token, which only the server's /embeddings route "
                  "returns; use that route, or set --pooling to mean, cls or last");
  }
  Order order{.prompts = read_prompts(model, input, most_embeddings)};
  if (pooling == Pooling::none) check_unpooled_size(model, order, input);
  order.options.embeds = true;
  order.options.pooling = pooling;
  order.options.cache_namespace = body["cache_salt"].text("");
  order.options.reuses_cache = body["cache_prompt"].flag(model.defaults.reuses_cache);
  return order;
}

EmbeddingShape::EmbeddingShape(const ServedModel& model, const Field& body)
    : width_(model.engine->model().plan.hidden_width()) {
  body["dimensions"].read(width_, 1, width_);
  body["embd_normalize"].read(norm_, -1, 1000);
  if (model.engine->get_pooling() == Pooling::none) norm_ = -1;
}

std::vector<float> EmbeddingShape::apply(std::span<const float> embedding) const {
  std::vector<float> values(embedding.begin(), embedding.begin() + width_);
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    throw Refusal(500, "", "the model gave an embedding that is not finite; check the file with `ochre verify`");
  }
  normalise(values, norm_);
  return values;
}

Response embeddings(const std::shared_ptr<const ServedModel>& model, const Request& request) {
  return embed(model, request, false);
}

Response native_embeddings(const std::shared_ptr<const ServedModel>& model, const Request& request) {
  return embed(model, request, true);
}

}  // namespace ochre::server
