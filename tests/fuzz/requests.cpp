#include <thread>

#include "base/stopwatch.h"
#include "fuzz/subjects.h"
#include "models/random_model.h"
#include "server/router.h"
#include "text/chats/builtins.h"

namespace ochre::fuzz {
namespace {

std::unique_ptr<server::ServedModel> load_model() {
  const Path path = scratch_folder() / "served.gguf";
  write_random_model(path, {.layers = 1, .width = 32, .feed_forward = 32, .heads = 1, .kv_heads = 1, .head_size = 32});
  const gguf::File file = gguf::read(path);
  auto model = std::make_unique<server::ServedModel>();
  model->tokenizer = std::make_unique<Tokenizer>(file.metadata);
  model->chat.emplace(builtin_template("chatml").value_or(TemplateSource()).text, "t", *model->tokenizer,
                      Json::object());
  model->defaults.max_tokens = 3;
  model->fixes_seed = true;
  model->engine =
      std::make_unique<Engine>(file, EngineOptions{.device = "cpu", .context = 2048, .sequences = 2, .threads = 1});
  model->scheduler = std::make_unique<Scheduler>(*model->engine, *model->tokenizer, SchedulerOptions());
  return model;
}

struct Server {
  Server() {
    while (library.loaded().empty()) std::this_thread::yield();
  }
  ~Server() { library.stop(); }

  server::Library library{{.only = server::Offer{{"m"}}, .prepare = [](const server::Offer&) { return load_model; }}};
  server::Router router{library, {.checks_host = false}};
  std::jthread thread{[this] { library.run(); }};
};

}  // namespace

// The line is a body, and the tail its path. No request is the server's fault.
void request(const Input& input) {
  static const Server served;
  const Stopwatch stopwatch;
  server::Call call{.method = "POST",
                    .header = [](const std::string&) { return std::string(); },
                    .read_body = [&] { return std::string(input.line); },
                    .request = {.path = std::string(input.tail),
                                .client_gone = [&] { return stopwatch.seconds() > 0.1; },
                                .note = [](std::string_view) {}}};
  served.router(call);
  if (call.response.status == 500) throw std::logic_error(call.response.body);
  if (call.response.stream) return call.response.stream([&](std::string_view) { return !call.request.client_gone(); });
  require(call.response.body.empty() || Json::accept(call.response.body), "the response is not JSON");
}

}  // namespace ochre::fuzz
