#include <cstdlib>
#include <exception>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/program.h"
#include "cli/commands.h"
#include "cli/compatibility.h"
#include "cli/input.h"
#include "cli/job.h"
#include "cli/model_flags.h"
#include "cli/served_settings.h"
#include "hub/settings.h"
#include "models/model.h"
#include "server/memory_budget.h"
#include "server/router.h"

namespace ochre::cli {
namespace {

constexpr int on_demand_idle_seconds = 300;

void append_items(std::string_view list, char separator, std::vector<std::string>& into) {
  for (const std::string& item : split(list, separator)) {
    if (std::string text = hub::trimmed(item); !text.empty()) into.push_back(std::move(text));
  }
}

Flags::Setter list_setter(std::vector<std::string>& into) {
  return [&into](const std::string& list) { append_items(list, ',', into); };
}

// An entry in another form than the header's would match nothing, and nobody would know why.
Flags::Setter host_setter(std::vector<std::string>& into) {
  return [&into](const std::string& list) {
    append_items(list, ',', into);
    for (const std::string& host : into) {
      if (host != "*" && host.find_first_of("/*") != std::string::npos) {
        throw Error("expected whole names such as box.example, or *");
      }
    }
  };
}

Flags::Setter origin_setter(std::vector<std::string>& into) {
  return [&into](const std::string& list) {
    append_items(list, ',', into);
    for (std::string& origin : into) {
      origin = hub::lower_case(origin.ends_with('/') ? origin.substr(0, origin.size() - 1) : origin);
      const size_t scheme_end = origin.find("://");
      const bool is_origin =
          scheme_end != std::string::npos && origin.find_first_of("/*", scheme_end + 3) == std::string::npos;
      if (!is_origin && !is_one_of(origin, "localhost * null")) {
        throw Error("expected whole origins such as https://app.example:8443, or localhost, or *");
      }
    }
  };
}

// The command line. A model's file changes its defaults, so each load reads it afresh.
struct ServeSettings {
  ServeSettings(Arguments arguments, bool is_first) {
    if (!is_first) flags.silence_notes();
    add_source_flags(flags, source);
    add_source_operand(flags, source);
    add_library_flags();
    add_network_flags();
    model.add_flags(flags);
    add_compatibility_flags(flags, Dialect::server);
    flags.parse(arguments, {"--source"});
  }

  bool names_model() const { return flags.given("-m") || flags.given("-hf") || flags.given("--source"); }

  void add_library_flags() {
    flags.add("-a --alias NAMES", "The model's names, with commas (-m or -hf as typed)", list_setter(aliases), "ALIAS");
    flags.add_text("--models-dir FOLDER", "With no model named, serve its GGUFs too", models_folder, "MODELS_DIR");
    flags.add_integer("--models-max N", "The most that are loaded at once; 0 is any number (1)", library.most_loaded, 0,
                      "MODELS_MAX");
    flags.add_integer("--sleep-idle-seconds N",
                      "Unload a model that is idle so long; -1 is never (300 if none is named)", library.idle_seconds,
                      -1);
  }

  void add_network_flags() {
    flags.section("Network");
    flags.add_text("--host ADDRESS", "Where to listen (127.0.0.1)", host, "HOST");
    flags.add(
        "--port N", "0 is any free one (8080)", [this](const std::string& text) { port = to_integer(text, 0, 65535); },
        "PORT");
    flags.add("--api-key KEYS", "Keys, with commas; a request needs one (LLAMA_API_KEY)", list_setter(access.keys),
              "API_KEY");
    flags.add(
        "--api-key-file FILE", "Further keys, one on each line",
        [this](const std::string& path) { key_files.push_back(path); }, "API_KEY_FILE");
    flags.add("--allowed-hosts NAMES", "Host headers to accept besides this machine's, or *", host_setter(access.hosts),
              "ALLOWED_HOSTS");
    flags.add("--cors-origins ORIGINS", "Sites whose pages may call the server, or localhost, or * (none)",
              origin_setter(access.origins), "CORS_ORIGINS");
    flags.add(
        "-to --timeout SECONDS", "The longest that a client may stall (600)",
        [this](const std::string& text) { timeout_seconds = to_integer(text, 1, 1000000); }, "TIMEOUT");
    flags.add_switch("--ui --webui / --no-ui --no-webui", "Serve the chat page (on)", features.page, "UI");
    flags.add_switch("--slots / --no-slots", "Serve /slots (on)", features.slots, "ENDPOINT_SLOTS");
    flags.add_switch("--metrics / --no-metrics", "Serve /metrics (on)", features.metrics, "ENDPOINT_METRICS");
  }

  Flags flags{"serve [MODEL | -m FILE | -hf REPO] [FLAGS]",
              "Serves the OpenAI, Anthropic and llama-server routes, and a chat page. With no model named, it serves\n"
              "the downloaded ones on demand."};
  ModelSource source;
  std::vector<std::string> aliases;
  std::string models_folder;
  server::LibraryOptions library;

  std::string host = "127.0.0.1";
  int port = 8080;
  int timeout_seconds = 600;
  std::vector<std::string> key_files;
  server::Access access;
  server::Features features{.build = describe_build()};
  ServedSettings model;
};

hub::Located locate(const ModelSource& source, const server::Offer& offer) {
  if (!offer.ollama_name.empty()) return hub::pull_ollama(offer.ollama_name, hub::Asking::never);
  return offer.path.empty() || source.is_ollama() ? source.locate() : hub::Located{offer.path};
}

server::ModelLoader prepare_model(Arguments arguments, const server::Offer& offer) {
  struct PreparedModel {
    explicit PreparedModel(Arguments arguments) : settings(arguments, false) {}

    ServeSettings settings;
    gguf::File file;
    std::unique_ptr<server::ServedModel> model;
  };
  const auto prepared = std::make_shared<PreparedModel>(arguments);
  ServeSettings& settings = prepared->settings;
  settings.model.engine = with_job(settings.model.engine);
  const hub::Located located = locate(settings.source, offer);
  prepared->file = gguf::read(located.path);
  prepared->model = settings.model.prepare(settings.flags, offer.names[0], prepared->file, located.preset);
  describe_model(prepared->file, settings.model.engine.overrides);  // validates the architecture and every tensor
  return [prepared] {
    prepared->settings.model.start(*prepared->model, prepared->file);
    return std::move(prepared->model);
  };
}

server::LibraryOptions library_options(Arguments arguments, const ServeSettings& settings) {
  server::LibraryOptions options = settings.library;
  options.prepare = std::bind_front(prepare_model, arguments);
  options.most_waiting = settings.model.queue;
  const Flags& flags = settings.flags;
  if (settings.names_model()) {
    const std::string typed = flags.value(flags.given("-m") ? "-m" : flags.given("-hf") ? "-hf" : "--source");
    options.only = {settings.aliases.empty() ? std::vector{typed} : settings.aliases};
    return options;
  }

  for (const char* flag : {"-a", "-hff", "-md"}) {
    if (flags.given(flag)) throw Error("{}: belongs to one model; name it with -m FILE or -hf OWNER/NAME", flag);
  }
  // To fail now, and not at each request.
  if (const std::string& path = settings.model.templates.path; !path.empty()) read_text(path);
  const Path folder = settings.models_folder;
  if (!folder.empty() && !std::filesystem::is_directory(folder)) {
    throw Error("--models-dir {}: is not a folder", folder.string());
  }
  options.find = [folder] { return server::find_models(folder); };
  if (!flags.given("--sleep-idle-seconds")) options.idle_seconds = on_demand_idle_seconds;
  log("no model is named; models to load on demand: {}", options.find().size());
  return options;
}

// A flag or variable that gives no key is an Error, since the server would be open when its user thinks it closed.
std::vector<std::string> read_keys(const ServeSettings& settings) {
  std::vector<std::string> keys = settings.access.keys;
  if (settings.flags.given("--api-key")) {
    if (keys.empty()) throw Error("--api-key: is empty; give a key, or leave out the flag and LLAMA_ARG_API_KEY");
  } else if (const char* list = std::getenv("LLAMA_API_KEY")) {
    append_items(list, ',', keys);
  }
  for (const std::string& path : settings.key_files) {
    if (path.empty()) throw Error("--api-key-file: is empty; give a path, or leave the flag out");
    std::vector<std::string> lines;
    append_items(read_clean_text(path), '\n', lines);
    std::erase_if(lines, [](const std::string& line) { return line.starts_with('#'); });
    if (lines.empty()) throw Error("{}: holds no key; write one on each line", path);
    keys.insert(keys.end(), lines.begin(), lines.end());
  }
  for (const char* variable : {"LLAMA_API_KEY", "LLAMA_ARG_API_KEY", "LLAMA_ARG_API_KEY_FILE"}) {
    if (keys.empty() && std::getenv(variable) != nullptr) {
      throw Error("{}: is empty; give it a value, or unset it to serve without a key", variable);
    }
  }
  return keys;
}

// This thread loads and unloads, a second accepts connections, and a third waits for the signal to stop.
void serve_until_signal(server::Listener& listener, const server::Router& router) {
  server::Library& library = router.library;
  const StopRequest stop;
  log("listening on {}", listener.url());

  std::jthread stopper([&] {
    std::jthread acceptor([&] { listener.run(router); });
    stop.wait();
    library.stop();
    listener.stop();
    acceptor.join();
    // A load cannot be interrupted, and may take minutes. A download resumes at the next start.
    if (library.is_loading()) std::_Exit(0);
  });
  try {
    library.run();
  } catch (...) {
    stop.make(stopper);
    throw;
  }
}

}  // namespace

void serve_command(Arguments arguments) {
  const ServeSettings settings(arguments, true);
  if (is_in_job() && !settings.names_model())
    throw Error("under mpirun, serve takes one model; name it with -m or -hf");
  if (follows_in_job()) {
    const gguf::File file = settings.source.open();
    while (follow_in_job(file, settings.model.engine)) release_free_memory();
    return;
  }
  server::Access access = settings.access;
  access.keys = read_keys(settings);
  if (settings.host.empty()) throw Error("--host: is empty; give an address, such as 127.0.0.1");

  server::prepare_for_allocation_failure();
  server::Library library(library_options(arguments, settings));
  server::Listener listener(settings.host, settings.port, settings.timeout_seconds);
  access.checks_host = listener.is_loopback() || !access.hosts.empty();
  if (listener.is_loopback()) {
    access.hosts.push_back(settings.host);  // it may be a name
  } else if (access.keys.empty()) {
    log("anyone who can reach this address can use the server; consider --api-key");
  }
  serve_until_signal(listener, {library, std::move(access), settings.features});
}

}  // namespace ochre::cli
