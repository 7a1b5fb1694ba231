#include "capi/model.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "capi/boundary.h"
#include "cli/compatibility.h"
#include "cli/served_settings.h"
#include "server/body.h"

namespace ochre::capi {
namespace {

struct LoadedModel : ochre_model {
  explicit LoadedModel(std::shared_ptr<const server::ServedModel> model) : ochre_model{}, served(std::move(model)) {
    const Engine& engine = *served->engine;
    summary = engine.placement().summary();
    placement = summary.c_str();
    parameters = served->parameters;
    context = engine.context();
    max_sequence_length = engine.get_max_sequence_length();
    slots = engine.placement().cache.sequences;
    vocabulary = served->tokenizer->size();
    embedding_width = engine.model().plan.hidden_width();
    can_chat = served->chat.has_value();
    uses_gpu = std::ranges::any_of(engine.placement().stages, &Stage::is_real_gpu);
  }

  std::shared_ptr<const server::ServedModel> served;
  std::string summary;
};

std::unique_ptr<server::ServedModel> load(const std::string& path, cli::Arguments arguments) {
  cli::Flags flags("serve", "");
  cli::ServedSettings settings;
  settings.add_flags(flags);
  cli::add_compatibility_flags(flags, cli::Dialect::engine);
  flags.confine();
  flags.parse(arguments);
  return settings.load(flags, path, {path});
}

}  // namespace

std::shared_ptr<const server::ServedModel> served_by(const ochre_model* model) {
  return take_back<LoadedModel>(model, "model")->served;
}

std::shared_ptr<const server::ServedModel> working(const ochre_model* model) {
  auto served = served_by(model);
  if (const std::string fault = served->scheduler->status().fault; !fault.empty()) {
    throw DeviceError("the device has failed, so start the program again: {}", fault);
  }
  return served;
}

server::Json read_request(const char* request) {
  return server::parse_body(request == nullptr ? "" : request);
}

server::Json read_text(const char* text) {
  server::Json value = text;
  if (!server::is_utf8(value)) throw Error("text: is not UTF-8");
  return value;
}

server::Json read_request(const char* request, const char* field, const char* text) {
  server::Json body = read_request(request);
  if (text == nullptr) return body;
  if (!body[field].is_null()) throw Error("{}: is given both as the text and in the request; give one", field);
  body[field] = read_text(text);
  return body;
}

}  // namespace ochre::capi

using namespace ochre::capi;

const ochre_error* ochre_load(const char* path, const char* const* flags, size_t flag_count,
                              const ochre_model** model) {
  return attempt(model, [&] {
    if (path == nullptr) throw ochre::Error("path: is NULL");
    std::vector<std::string> arguments;
    for (size_t index = 0; index < flag_count; ++index) {
      if (flags == nullptr || flags[index] == nullptr) throw ochre::Error("flags: number {} is NULL", index);
      arguments.emplace_back(flags[index]);
    }
    return hand_out<ochre_model>(std::make_shared<LoadedModel>(load(path, arguments)));
  });
}
