#include "server/status.h"

#include <algorithm>
#include <chrono>
#include <optional>

#include "base/process.h"
#include "server/routes/routes.h"

namespace ochre::server {
namespace {

const std::chrono::sys_seconds start_time = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());

// Empty if none is named, and none of those on demand is loaded.
Holding choose(Library& library, const std::string& name) {
  if (!name.empty() || !library.serves_on_demand()) return library.look_at(name);
  const std::vector<Holding> loaded = library.loaded();
  return loaded.empty() ? Holding{.offer = {.names = {""}}} : loaded.front();
}

// Experts that a card leaves on the host count as the CPU's weights.
Json describe_devices(const Engine& engine) {
  const std::vector<StageReport> stages = engine.placement().reports();
  uint64_t expert_bytes = 0;
  for (const StageReport& stage : stages) expert_bytes += stage.host_expert_bytes;
  Json devices = Json::array();
  const auto add = [&](const StageReport& stage) {
    const bool is_this_processor = !stage.is_gpu && stage.rank == 0;
    devices.push_back({{"name", stage.name()},
                       {"description", (is_this_processor ? processor_name() + ", " : "") + stage.description},
                       {"target", stage.target},
                       {"is_gpu", stage.is_real_gpu},
                       {"layers", stage.layers},
                       {"weights_bytes", stage.footprint.weights + (stage.is_gpu ? 0 : std::exchange(expert_bytes, 0))},
                       {"cache_bytes", stage.footprint.cache},
                       {"scratch_bytes", stage.footprint.scratch}});
  };
  if (expert_bytes > 0 && std::ranges::all_of(stages, &StageReport::is_gpu))
    add({"CPU", describe_threads(engine.threads()), engine.placement().cpu_target});
  for (const StageReport& stage : stages) add(stage);
  return devices;
}

Json list_entry(const Holding& holding) {
  const std::vector<std::string>& names = holding.offer.names;
  const std::string_view state = holding.model ? "loaded" : holding.is_loading ? "loading" : "unloaded";
  return {{"id", names[0]},
          {"aliases", names},
          {"object", "model"},
          {"created", start_time.time_since_epoch().count()},
          {"type", "model"},  // these four are Anthropic's
          {"display_name", names[0]},
          {"created_at", std::format("{:%FT%TZ}", start_time)},
          {"lifecycle", "active"},
          {"owned_by", "llamacpp"},  // clients recognise the dialect by it
          {"status", {{"value", state}}},
          {"meta", holding.description ? holding.description->at("meta") : Json()}};
}

std::string label(std::string_view name, std::string_view value) {
  std::string text = std::format("{}=\"", name);
  for (const char letter : sanitize_name(value)) {
    if (letter == '"' || letter == '\\') text += '\\';
    text += letter;
  }
  return text + '"';
}

// Prometheus wants the samples of one metric together.
class Exposition {
 public:
  void add(std::string_view name, std::string_view help, double value, std::string_view labels) {
    auto metric = std::ranges::find(metrics_, name, &Metric::name);
    if (metric == metrics_.end()) {
      const std::string_view type = name.ends_with("_total") ? "counter" : "gauge";
      metric = metrics_.insert(metric, {name, std::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type)});
    }
    metric->text += std::format("{}{} {:.15g}\n", name, labels.empty() ? "" : std::format("{{{}}}", labels), value);
  }

  std::string text() const {
    std::string all;
    for (const Metric& metric : metrics_) all += metric.text;
    return all;
  }

 private:
  struct Metric {
    std::string_view name;
    std::string text;
  };
  std::vector<Metric> metrics_;
};

void add_metrics(Exposition& exposition, const Holding& holding, const std::string& labels) {
  const SchedulerStatus status = holding.model ? holding.model->scheduler->status() : SchedulerStatus();
  const auto add = [&](std::string_view name, std::string_view help, double value) {
    exposition.add(name, help, value, labels);
  };
  const auto ratio = [](double amount, double whole) { return whole > 0 ? amount / whole : 0; };
  add("llamacpp:prompt_tokens_total", "Prompt tokens evaluated.", status.prompt_tokens);
  add("llamacpp:prompt_seconds_total", "Time spent on them.", status.prompt_seconds);
  add("llamacpp:tokens_predicted_total", "Tokens generated.", status.generated_tokens);
  add("llamacpp:tokens_predicted_seconds_total", "Time spent on them.", status.decode_seconds);
  add("llamacpp:n_decode_total", "Batches run.", status.batches);
  add("llamacpp:n_tokens_max", "The most tokens that a slot has held.", status.longest);
  add("llamacpp:spec_decode_num_draft_tokens_total", "Tokens guessed.", status.guessed);
  add("llamacpp:spec_decode_num_accepted_tokens_total", "Guesses accepted.", status.accepted);
  add("llamacpp:spec_decode_num_drafts_total", "Rounds of guessing.", status.draft_rounds);
  add("llamacpp:prompt_tokens_seconds", "Prompt tokens a second, since loading.",
      ratio(status.prompt_tokens, status.prompt_seconds));
  add("llamacpp:predicted_tokens_seconds", "Generated tokens a second, since loading.",
      ratio(status.generated_tokens, status.decode_seconds));
  add("llamacpp:requests_processing", "Answers in progress.", status.running);
  add("llamacpp:requests_deferred", "Answers that wait for a slot or for the cache.", status.waiting);
  add("llamacpp:n_busy_slots_per_decode", "Slots in the average batch.", ratio(status.busy_slots, status.batches));
  add("ochre:cached_tokens_total", "Prompt tokens found in the cache.", status.cached_tokens);
  add("ochre:cache_usage_ratio", "The share of the cache that answers in progress hold.", status.cache_use);
  add("ochre:model_loaded", "1 if the model is in memory.", holding.model ? 1 : 0);
  // What a Kubernetes inference gateway reads, unless it is told other names.
  add("vllm:num_requests_running", "Answers in progress.", status.running);
  add("vllm:num_requests_waiting", "Answers that wait for a slot or for the cache.", status.waiting);
  add("vllm:kv_cache_usage_perc", "The share of the cache that answers in progress hold, from 0 to 1.",
      status.cache_use);
  if (!holding.model) return;

  const std::string leading = labels + (labels.empty() ? "" : ",");
  exposition.add("vllm:cache_config_info", "The cache's pages.", 1,
                 std::format(R"({}block_size="{}",num_gpu_blocks="{}")", leading, page_positions,
                             holding.model->engine->context() / page_positions));
  for (const Json& device : holding.description->at("devices")) {
    const auto text = [&](const char* key) { return device.at(key).get<std::string>(); };
    // lemonade adds a label "device" to each sample, and Prometheus refuses a label twice.
    const std::string place = leading + label("name", text("name"));
    exposition.add("ochre:device_info", "A device that runs the model.", 1,
                   std::format("{},{},{},gpu=\"{}\"", place, label("description", text("description")),
                               label("target", text("target")), device.at("is_gpu").get<bool>()));
    exposition.add("ochre:device_layers", "Layers that a device runs, the output layer included.",
                   device.at("layers").get<double>(), place);
    for (const std::string use : {"weights", "cache", "scratch"}) {
      exposition.add("ochre:device_bytes", "Memory reserved on a device.", device.at(use + "_bytes").get<double>(),
                     place + ',' + label("use", use));
    }
  }
}

}  // namespace

Json describe(const ServedModel& model) {
  const Engine& engine = *model.engine;
  const auto spell = [&](std::optional<Token> token) { return token ? model.tokenizer->piece(*token, true) : ""; };
  Json options = describe_options(model.defaults);
  if (!model.fixes_seed) options["seed"] = UINT32_MAX;
  return {
      {"default_generation_settings", {{"params", std::move(options)}, {"n_ctx", engine.get_max_sequence_length()}}},
      {"total_slots", engine.placement().cache.sequences},
      {"chat_template", model.chat ? model.chat->source() : ""},
      {"chat_template_caps", model.chat ? model.chat->capabilities() : Json::object()},
      {"bos_token", spell(model.tokenizer->bos())},
      {"eos_token", spell(model.tokenizer->eos())},
      {"meta",
       {{"n_vocab", engine.model().vocabulary},
        {"n_ctx", engine.get_max_sequence_length()},
        {"n_ctx_train", engine.model().trained_context},
        {"n_embd", engine.model().plan.hidden_width()},
        {"n_params", model.parameters},
        {"size", model.file_bytes}}},
      {"devices", describe_devices(engine)},
      {"placement", engine.placement().summary()},
  };
}

bool has_failed_device(Library& library) {
  const auto has_failed = [](const Holding& holding) { return !holding.model->scheduler->status().fault.empty(); };
  return std::ranges::any_of(library.loaded(), has_failed);
}

Json list_models(Library& library) {
  Json data = Json::array();
  Json for_ollama = Json::array();
  for (const Holding& holding : library.offered()) {
    data.push_back(list_entry(holding));
    const std::string& name = holding.offer.names[0];
    for_ollama.push_back({{"name", name},
                          {"model", name},
                          {"type", "model"},
                          {"capabilities", Json::array({"completion"})},
                          {"details", {{"format", "gguf"}}}});
  }
  return {{"object", "list"},
          {"has_more", false},
          {"first_id", data.empty() ? Json() : data.front()["id"]},
          {"last_id", data.empty() ? Json() : data.back()["id"]},
          {"data", std::move(data)},
          {"models", std::move(for_ollama)}};
}

Json one_model(Library& library, const std::string& name) {
  return list_entry(library.look_at(name));
}

Json props(Library& library, const std::string& name, const Features& features) {
  const Holding holding = choose(library, name);
  Json result = {{"model_alias", holding.offer.names[0]},
                 {"model_path", holding.offer.path.string()},
                 {"modalities", {{"vision", false}, {"audio", false}}},
                 {"endpoint_slots", features.slots},
                 {"endpoint_props", false},
                 {"endpoint_metrics", features.metrics},
                 {"webui", features.page},
                 {"build_info", features.build},
                 {"is_sleeping", !holding.model}};
  if (library.serves_on_demand()) result["role"] = "router";
  if (holding.description) result.update(*holding.description);
  if (!holding.model) result.update({{"devices", Json::array()}, {"placement", ""}});
  return result;
}

Json slots(Library& library, const std::string& name, const std::string& cache_namespace) {
  const Holding holding = choose(library, name);
  Json list = Json::array();
  if (!holding.model) return list;
  const ServedModel& model = *holding.model;
  for (const SlotStatus& slot : model.scheduler->status().slots) {
    const bool is_visible = slot.cache_namespace == cache_namespace;
    Json entry = {{"id", list.size()},
                  {"n_ctx", model.engine->get_max_sequence_length()},
                  {"speculative", model.speculates},
                  {"is_processing", slot.busy},
                  {"n_cached", is_visible ? slot.held_tokens : 0}};
    if (is_visible && slot.task_id >= 0) {
      Json options = describe_options({.sampler = slot.sampler, .max_tokens = slot.max_tokens});
      Json& known = entry["params"];
      for (const char* key : {"seed", "temperature", "top_k", "top_p", "min_p", "repeat_penalty", "presence_penalty",
                              "frequency_penalty", "max_tokens", "n_predict"}) {
        known[key] = options[key];
      }
      const int generated = slot.progress.generated_tokens;
      entry["id_task"] = slot.task_id;
      entry["next_token"].push_back({{"has_next_token", slot.busy},
                                     {"n_remain", slot.max_tokens < 0 ? -1 : slot.max_tokens - generated},
                                     {"n_decoded", generated}});
    }
    list.push_back(std::move(entry));
  }
  return list;
}

Json erase_slot(Library& library, const std::string& name, int slot, const std::string& cache_namespace) {
  const Holding holding = choose(library, name);
  if (!holding.model) return {{"id_slot", slot}, {"n_erased", 0}};
  const int count = holding.model->engine->placement().cache.sequences;
  if (slot >= count) throw Refusal(400, "id_slot", std::format("must be from 0 to {}", count - 1));
  return {{"id_slot", slot}, {"n_erased", holding.model->scheduler->erase(slot, cache_namespace)}};
}

std::string metrics(Library& library, const std::string& name) {
  Exposition exposition;
  if (name.empty() && library.serves_on_demand()) {
    for (const Holding& each : library.loaded()) add_metrics(exposition, each, label("model", each.offer.names[0]));
  } else {
    add_metrics(exposition, library.look_at(name), "");
  }
  exposition.add("process_resident_memory_bytes", "Resident memory of the server.", resident_memory().bytes, "");
  return exposition.text();
}

}  // namespace ochre::server
