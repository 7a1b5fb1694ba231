#include "server/exchange.h"

#include <new>
#include <utility>

#include "base/printable.h"
#include "text/exact_json.h"

namespace ochre::server {
namespace {

// As llama-server names it.
std::string_view openai_type(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 429:
      return "rate_limit_error";
    case 501:
      return "not_supported_error";
    case 503:
      return "unavailable_error";
    default:
      return status < 500 ? "invalid_request_error" : "server_error";
  }
}

std::string_view anthropic_type(int status) {
  if (status == 503) return "overloaded_error";
  return status < 500 ? openai_type(status) : "api_error";
}

}  // namespace

Refusal::Refusal(int code, std::string name, std::string_view text, std::string kind, Json extra)
    : Error("{}{}{}", name, name.empty() ? "" : ": ", text),
      status(code),
      field(std::move(name)),
      type(kind.empty() ? std::string(openai_type(code)) : std::move(kind)),
      details(std::move(extra)) {}

Refusal convert_current_exception() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (const Error& error) {
    return {400, "", error.what()};
  } catch (const std::bad_alloc&) {
    return {503, "", "the server is out of memory"};
  } catch (const std::exception& error) {
    return {500, "", error.what()};
  }
}

Json error_body(const Refusal& refusal, Dialect dialect) {
  const Json field = refusal.field.empty() ? Json() : Json(refusal.field);
  // llama-server's code is a number, and OpenAI's a string.
  const Json code = dialect == Dialect::native ? Json(refusal.status) : Json(std::to_string(refusal.status));
  Json error = {{"code", code}, {"message", refusal.what()}, {"type", refusal.type}, {"param", field}};
  if (dialect == Dialect::anthropic) error = {{"type", anthropic_type(refusal.status)}, {"message", refusal.what()}};
  if (refusal.details.is_object()) error.update(refusal.details);
  if (dialect == Dialect::native || dialect == Dialect::openai) return {{"error", error}};
  if (dialect == Dialect::anthropic) return {{"type", "error"}, {"error", error}};
  // Responses has the fields of an event at the top, and those of a body under "error".
  return {{"type", "error"}, {"code", refusal.type}, {"message", refusal.what()}, {"param", field}, {"error", error}};
}

std::string to_text(const Json& value) {
  return dump_exact_json(value);
}

// Replacing and dropping faulty bytes agree only if there are none.
bool is_utf8(const Json& text) {
  return to_text(text) == text.dump(-1, ' ', false, Json::error_handler_t::ignore);
}

std::string sanitize_name(std::string_view name) {
  return printable(Json::parse(to_text(name)).get<std::string>());
}

}  // namespace ochre::server
