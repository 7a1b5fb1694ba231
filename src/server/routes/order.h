#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/generation_options.h"
#include "server/routes/field.h"
#include "server/routes/writer.h"
#include "server/served_model.h"
#include "text/replies/reply.h"

namespace ochre::server {

// What a request wants of the model, in no protocol's words.
struct Order {
  std::vector<std::vector<Token>> prompts;
  GenerationOptions options;
  int choices = 1;                  // for each prompt
  std::optional<ReplyRules> rules;  // of a chat; otherwise all text is content
  std::string grammar_field;        // what asked for `options.grammar`
};

// `prompt` and the sampling fields, for the routes that use no template.
Order read_completion_order(const ServedModel& model, const Field& body);
// The body of a chat completion.
Order read_chat_order(const ServedModel& model, const Field& body);
// Each choice has a seed of its own, and the first has the request's.
uint32_t choice_seed(uint32_t seed, int choice);

// Submits the order, and returns the whole response, or a stream if the request asks for one.
Response fulfil(const std::shared_ptr<const ServedModel>& model, const Request& request, Order order,
                std::unique_ptr<Writer> writer);

// Waits at most so long for news, and tells it to the writer. False once every answer is done.
using Advance = std::function<bool(std::chrono::milliseconds)>;
// A stream for a caller that pulls. Dropping the result cancels the order.
Advance submit_in_steps(const std::shared_ptr<const ServedModel>& model, Order order, std::unique_ptr<Writer> writer);

}  // namespace ochre::server
