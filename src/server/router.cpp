#include "server/router.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <string_view>

#include "server/body.h"
#include "server/dispatcher.h"
#include "server/memory_estimates.h"
#include "server/page/page.h"
#include "server/routes/routes.h"

namespace ochre::server {
namespace {

constexpr std::string_view page_policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

// A request that has been admitted.
struct Visit {
  const Router& router;
  Call& call;
  const Request& request = call.request;
  std::string rest;  // of the path, after a route that ends with a slash
  size_t key_index = 0;

  std::string query(const std::string& key) const {
    const auto found = request.query.find(key);
    return found == request.query.end() ? "" : found->second;
  }

  // From the body, or else from the query.
  std::string get_parameter(const std::string& key) const {
    const auto value = request.body.find(key);
    if (value == request.body.end() || value->is_null()) return query(key);
    if (!value->is_string()) throw Refusal(400, key, "must be a string");
    return value->get<std::string>();
  }

  std::string model_name() const { return get_parameter("model"); }
  std::string get_cache_namespace() const { return make_cache_namespace(key_index, get_parameter("cache_salt")); }
};

// Inserting a member in place would copy every value of `object`.
void set_member(Json& object, const std::string& key, Json value) {
  Json::object_t members;
  members.reserve(object.size() + 1);
  for (auto& [name, member] : object.get_ref<Json::object_t&>()) {
    if (name != key) members.emplace_back(name, std::move(member));
  }
  members.emplace_back(key, std::move(value));
  object = std::move(members);
}

Response json(const Json& value) {
  return {.body = to_text(value)};
}

// A handler partitions its caches by the body's `cache_salt`, so that is where the API key enters.
template <ModelHandler* handler>
Response with_model(const Visit& visit) {
  set_member(visit.call.request.body, "cache_salt", visit.get_cache_namespace());
  Library& library = visit.router.library;
  const std::shared_ptr<const ServedModel> model = library.borrow(visit.model_name(), visit.request.client_gone);
  visit.call.is_eviction_pending = [&library, address = model.get()] { return library.is_eviction_pending(address); };
  return handler(model, visit.request);
}

Response unsupported(const Visit& visit) {
  throw Refusal(501, "", std::format("ochre does not support {:.200}", visit.request.path));
}

void require_feature(bool is_on, std::string_view flag) {
  if (!is_on) throw Refusal(501, "", std::format("this route is turned off by {}", flag));
}

Response get_health(const Visit& visit) {
  // Anyone may ask, so the cause is left to the log and to the requests that fail.
  if (has_failed_device(visit.router.library)) throw Refusal(503, "", "the device has failed; restart the server");
  visit.router.library.require_loadable_model();
  return json({{"status", "ok"}});
}

Response get_props(const Visit& visit) {
  return json(props(visit.router.library, visit.model_name(), visit.router.features));
}

Response get_models(const Visit& visit) {
  return json(visit.rest.empty() ? list_models(visit.router.library) : one_model(visit.router.library, visit.rest));
}

Response load_model(const Visit& visit) {
  visit.router.library.borrow(visit.model_name(), visit.request.client_gone);
  return json({{"success", true}});
}

Response unload_model(const Visit& visit) {
  visit.router.library.dismiss(visit.model_name());
  return json({{"success", true}});
}

Response get_slots(const Visit& visit) {
  require_feature(visit.router.features.slots, "--no-slots");
  const Json list = slots(visit.router.library, visit.model_name(), visit.get_cache_namespace());
  const auto is_busy = [](const Json& slot) { return slot.at("is_processing").get<bool>(); };
  if (!visit.query("fail_on_no_slot").empty() && !list.empty() && std::all_of(list.begin(), list.end(), is_busy)) {
    throw Refusal(503, "", "no slot is free");
  }
  return json(list);
}

Response act_on_slot(const Visit& visit) {
  require_feature(visit.router.features.slots, "--no-slots");
  int slot = -1;
  const char* const end = visit.rest.data() + visit.rest.size();
  if (std::from_chars(visit.rest.data(), end, slot).ptr != end || slot < 0) {
    throw Refusal(400, "id_slot", "must be a slot's number, as in /slots/0?action=erase");
  }
  const std::string action = visit.query("action");
  if (action == "save" || action == "restore") throw Refusal(501, "action", "ochre does not keep slots in files");
  if (action != "erase") throw Refusal(400, "action", "must be erase");
  return json(erase_slot(visit.router.library, visit.model_name(), slot, visit.get_cache_namespace()));
}

Response get_metrics(const Visit& visit) {
  require_feature(visit.router.features.metrics, "--no-metrics");
  return {.type = "text/plain; version=0.0.4; charset=utf-8",
          .body = metrics(visit.router.library, visit.model_name())};
}

struct Route {
  std::string_view method;
  std::string_view path;  // also under /v1. With a final slash, it stands for all that lies below it
  Response (*answer)(const Visit&);
  Dialect dialect = Dialect::native;
};

// The first match wins. Two paths mean OpenAI's route under /v1, and llama-server's own without it.
constexpr Route routes[] = {
    {"POST", "/chat/completions", with_model<chat_completions>, Dialect::openai},
    {"POST", "/chat/completions/input_tokens", with_model<count_chat_tokens>, Dialect::openai},
    {"POST", "/v1/completions", with_model<completions>, Dialect::openai},
    {"POST", "/v1/embeddings", with_model<embeddings>, Dialect::openai},
    {"POST", "/responses", with_model<responses>, Dialect::responses},
    {"POST", "/responses/input_tokens", with_model<count_response_tokens>, Dialect::responses},
    {"POST", "/messages", with_model<messages>, Dialect::anthropic},
    {"POST", "/messages/count_tokens", with_model<count_message_tokens>, Dialect::anthropic},
    {"POST", "/completion", with_model<native_completion>},
    {"POST", "/completions", with_model<native_completion>},
    {"POST", "/embedding", with_model<native_embeddings>},
    {"POST", "/embeddings", with_model<native_embeddings>},
    {"POST", "/tokenize", with_model<tokenize>},
    {"POST", "/detokenize", with_model<detokenize>},
    {"POST", "/apply-template", with_model<apply_template>},
    {"GET", "/health", get_health},
    {"GET", "/props", get_props},
    {"GET", "/models", get_models, Dialect::openai},
    {"POST", "/models/load", load_model},
    {"POST", "/models/unload", unload_model},
    {"GET", "/models/", get_models, Dialect::openai},
    {"GET", "/slots", get_slots},
    {"POST", "/slots/", act_on_slot},
    {"GET", "/metrics", get_metrics},
    {"POST", "/props", unsupported},
    {"POST", "/rerank", unsupported},
    {"POST", "/reranking", unsupported},
    {"POST", "/infill", unsupported},
    {"GET", "/lora-adapters", unsupported},
    {"POST", "/lora-adapters", unsupported},
    {"POST", "/audio/", unsupported},
    {"GET", "/responses/", unsupported, Dialect::responses},
    {"POST", "/responses/", unsupported, Dialect::responses},
    {"POST", "/messages/", unsupported, Dialect::anthropic},
};

// What follows the route's path, if the route covers this one.
std::optional<std::string_view> match(const Route& route, std::string_view path) {
  if (path.starts_with("/v1/") && !route.path.starts_with("/v1/")) path.remove_prefix(3);
  if (route.path.ends_with('/') ? !path.starts_with(route.path) : path != route.path) return std::nullopt;
  return path.substr(route.path.size());
}

// One with the method if there is one, else any with the path, else null.
const Route* find_route(std::string_view method, std::string_view path) {
  const Route* found = nullptr;
  for (const Route& route : routes) {
    if (!match(route, path)) continue;
    if (route.method == method) return &route;
    if (found == nullptr) found = &route;
  }
  return found;
}

Json read_json_body(Call& call) {
  const std::string text = call.read_body();
  call.body_memory.resize(estimate_body_bytes(text));
  return parse_body(text);
}

Response answer(const Router& router, Call& call, std::string_view method, const Route* route) {
  Request& request = call.request;
  const bool asks_health = route != nullptr && route->answer == get_health;
  if (call.is_overloaded && !asks_health) {
    throw Refusal(
        503, "",
        std::format(
            "the server is at its limit of {} requests in progress, or is out of memory or descriptors; try again",
            max_active_requests));
  }
  std::optional<Response> page = router.features.page && method == "GET" ? page_file(request.path) : std::nullopt;
  check_site(router.access, call, page.has_value());
  if (page) {
    call.response_headers["Content-Security-Policy"] = page_policy;
    call.response_headers["Referrer-Policy"] = "no-referrer";
    return std::move(*page);
  }
  if (method == "OPTIONS") return {.status = 204};  // a browser sends no key with it
  const size_t key_index = asks_health ? 0 : authenticate(router.access, call);

  if (route == nullptr) throw Refusal(404, "", std::format("there is no route {:.200}", request.path));
  if (route->method != method) {
    call.response_headers["Allow"] = route->method;
    throw Refusal(405, "", std::format("{:.200} takes {}", request.path, route->method));
  }
  router.library.require_ready();
  request.body = method == "POST" && route->answer != unsupported ? read_json_body(call) : Json::object();
  Response response = route->answer({.router = router,
                                     .call = call,
                                     .rest = std::string(match(*route, request.path).value_or("")),
                                     .key_index = key_index});
  if (!asks_health) call.output_memory.resize(response.body.size());
  return response;
}

// Within a handler of any exception.
Refusal current_refusal(Library& library) {
  try {
    throw;
  } catch (const Unavailable& error) {
    return {library.is_stopping() || has_failed_device(library) ? 503 : 429, "", error.what()};
  } catch (const std::exception&) {
    return convert_current_exception();
  }
}

}  // namespace

void Router::operator()(Call& call) const {
  const std::string method = call.method == "HEAD" ? "GET" : call.method;
  const Route* const route = find_route(method, call.request.path);
  call.response_headers = {{"Server", "ochre"}, {"Cache-Control", "no-store"}, {"X-Content-Type-Options", "nosniff"}};
  try {
    call.response = answer(*this, call, method, route);
  } catch (const std::exception&) {
    const Refusal refusal = current_refusal(library);
    call.response = json(error_body(refusal, route == nullptr ? Dialect::native : route->dialect));
    call.response.status = refusal.status;
    if (refusal.status == 401) call.response_headers["WWW-Authenticate"] = "Bearer";
    if (refusal.status == 429 || refusal.status == 503) call.response_headers["Retry-After"] = "1";
    // The message of a client's mistake may quote its text.
    if (refusal.status >= 500) {
      call.request.note(refusal.what());
    } else if (!refusal.field.empty()) {
      call.request.note(std::format("at fault: {:.64}", refusal.field));
    }
  }
}

}  // namespace ochre::server
