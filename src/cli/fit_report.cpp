#include "cli/fit_report.h"

#include <nlohmann/json.hpp>

#include "engine/fit_advice.h"

namespace ochre::cli {
namespace {

using Json = nlohmann::ordered_json;

Json describe_device(const std::string& name, int layers, const Footprint& footprint, uint64_t overhead_bytes = 0,
                     uint64_t runtime_bytes = 0) {
  return {{"name", name},
          {"is_gpu", false},
          {"layers", layers},
          {"weights_bytes", footprint.weights},
          {"cache_bytes", footprint.cache},
          {"scratch_bytes", footprint.scratch},
          {"overhead_bytes", overhead_bytes},
          {"runtime_bytes", runtime_bytes},
          {"total_bytes", footprint.total() + overhead_bytes + runtime_bytes}};
}

Json describe_devices(const FitMachine& machine, const Fit& fit) {
  Json devices = Json::array();
  if (const Portion& first = fit.portions.front(); fit.host_weight_bytes() > 0) {
    Footprint footprint = first.on_card ? Footprint() : first.footprint;
    footprint.weights = fit.host_weight_bytes();
    devices.push_back(describe_device("CPU", first.on_card ? 0 : first.end_layer, footprint));
  }
  for (const Portion& portion : fit.portions) {
    if (!portion.on_card) continue;
    const Room& room = machine.rooms[portion.room];
    const RuntimeShare& runtime = machine.runtimes[portion.room];
    devices.push_back(describe_device(room.name, portion.end_layer - portion.first_layer, portion.footprint,
                                      portion.driver_bytes, runtime.bytes));
    devices.back().update({{"is_gpu", !machine.rooms[portion.room].is_software},
                           {"description", room.description},
                           {"runtime_is_measured", runtime.is_measured},
                           {"free_bytes", room.free}});
  }
  return devices;
}

Json describe_layers(const Model& model, const FitMachine& machine, const Fit& fit) {
  Json layers = Json::array();
  for (const Portion& portion : fit.portions) {
    for (const LayerShare& share : layer_shares(model, fit, portion)) {
      layers.push_back({{"layer", layer_name(model, share)},
                        {"device", portion.on_card ? machine.rooms[portion.room].name : "CPU"},
                        {"weights_bytes", share.weights},
                        {"cache_bytes", share.cache},
                        {"host_expert_bytes", share.host_experts}});
    }
  }
  return layers;
}

double mebibytes(const Json& bytes) {
  return bytes.get<double>() / (1 << 20);
}

// Two columns of text, and then the named sizes.
std::string table(const Json& rows, std::array<const char*, 2> labels, std::initializer_list<std::string_view> sizes) {
  const auto text_of = [](const Json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); };
  std::string text = std::format("\n{:<8}{:<8}", labels[0], labels[1]);
  for (const std::string_view size : sizes) text += std::format("{:>12}", size);
  text += "  (MiB)\n";
  for (const Json& row : rows) {
    text += std::format("{:<8}{:<8}", text_of(row[labels[0]]), text_of(row[labels[1]]));
    for (const std::string_view size : sizes)
      text += std::format("{:>12.1f}", mebibytes(row[std::format("{}_bytes", size)]));
    text += '\n';
  }
  return text;
}

std::string card_line(const Json& card) {
  return std::format("{} ({}): loading takes {:.0f} of the {:.0f} MiB that are free once the runtime has its {}\n",
                     card["name"].get<std::string>(), card["description"].get<std::string>(),
                     mebibytes(card["total_bytes"]) - mebibytes(card["runtime_bytes"]), mebibytes(card["free_bytes"]),
                     card["runtime_is_measured"].get<bool>() ? "measured share" : "share, which is assumed");
}

}  // namespace

Json describe_fit(const std::string& label, const Model& model, const EngineOptions& options, const FitMachine& machine,
                  const Fit& fit) {
  Json remedies = Json::array();
  for (const Remedy& remedy : find_remedies(model, options, machine.rooms, fit))
    remedies.push_back({{"flags", remedy.flags}, {"effect", remedy.effect}});
  return {{"version", 1},
          {"model", label},
          {"fits", fit.fits},
          {"forced_split", fit.is_forced},
          {"split", describe_split(fit, machine.rooms)},
          {"n_gpu_layers", fit.gpu_layers},
          {"n_cpu_moe", fit.host_expert_layers},
          {"n_ctx", fit.cache.context},
          {"n_ctx_train", model.trained_context},
          {"longest_context", machine.rooms.empty() ? Json() : Json(longest_context(model, options, machine.rooms))},
          {"slots", fit.cache.sequences},
          {"checkpoints", fit.cache.checkpoints},
          {"n_ubatch", fit.cache.batch_rows},
          {"devices", describe_devices(machine, fit)},
          {"layers", describe_layers(model, machine, fit)},
          {"remedies", std::move(remedies)},
          {"notes", fit.fits ? notes_on(model, options, machine.rooms, fit) : std::vector<std::string>()}};
}

std::string fit_as_text(const Json& record, bool with_layers) {
  const auto number = [&](const char* field) { return record[field].get<int>(); };
  std::string text = std::format("{}: {}\ncontext {}, slots {}, checkpoints {}, batches of {}\n",
                                 record["model"].get<std::string>(), record["split"].get<std::string>(),
                                 number("n_ctx"), number("slots"), number("checkpoints"), number("n_ubatch"));
  if (with_layers) text += table(record["layers"], {"layer", "device"}, {"weights", "cache", "host_expert"});
  text += table(record["devices"], {"name", "layers"}, {"weights", "cache", "scratch", "overhead", "runtime", "total"});
  text += '\n';
  for (const Json& device : record["devices"]) {
    if (device["name"] != "CPU") text += card_line(device);
  }
  if (record["longest_context"].is_null()) {
    text += "No GPU is used; --vram SIZE asks about a card of that size\n";
  } else if (const int longest = number("longest_context"); longest > 0) {
    text +=
        std::format("The longest context that fits{} is {}; the model was trained for {}\n",
                    record["forced_split"].get<bool>() ? " without this split" : "", longest, number("n_ctx_train"));
  } else {
    text += std::format("No context fits{}\n", record["forced_split"].get<bool>() ? " without a split" : "");
  }
  for (const Json& note : record["notes"]) text += note.get<std::string>() + '\n';
  return text;
}

}  // namespace ochre::cli
