#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/error.h"

namespace ochre::server {

using Json = nlohmann::ordered_json;

class MemoryBudget;

// A request that is refused. A plain Error counts as status 400 with no field.
class Refusal : public Error {
 public:
  // The message is "<field>: <text>", unless the field is empty. `type` is llama-server's, such as
  // "exceed_context_size_error", and is otherwise chosen by the status. `details` join the error object.
  Refusal(int status, std::string field, std::string_view text, std::string type = {}, Json details = {});

  int status;
  std::string field;
  std::string type;
  Json details;
};

// Whose conventions a route follows, for errors.
enum class Dialect : uint8_t { native, openai, responses, anthropic };

// Converts the exception that is being handled. An Error is 400, std::bad_alloc is 503, and any other is 500.
Refusal convert_current_exception();
// The body of an error response, or the data of an error event.
Json error_body(const Refusal& refusal, Dialect dialect);
// Compact, with bytes that are not UTF-8 replaced. A binary value holds JSON text, which is copied verbatim.
std::string to_text(const Json& value);
bool is_utf8(const Json& text);
// Returns `name` with control characters spelled out, and bytes that are not UTF-8 replaced.
std::string sanitize_name(std::string_view name);

struct Request {
  std::string path;
  std::map<std::string, std::string> query;
  Json body;                          // of a POST: an object, within the limits
  std::function<bool()> client_gone;  // does not block
  // Adds to the request's line in the log: counts and speeds, and never a user's or a model's text.
  std::function<void(std::string_view)> note;
  MemoryBudget* response_budget = nullptr;  // for tasks and what they generate (null: unlimited)
};

// Queues whole events, or none, and sends what the client accepts, without blocking. Returns false if the client is
// gone. Throws a Refusal, at most once, if the stream must end because the client does not read.
using Send = std::function<bool(std::string_view)>;

struct Response {
  int status = 200;
  std::string type = "application/json; charset=utf-8";
  std::string body;
  // In place of a body: called once, on the same thread, after the headers are sent, and possibly never. It sends its
  // own errors as events. The request is still alive.
  std::function<void(const Send&)> stream;
};

}  // namespace ochre::server
