#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/host.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/compatibility.h"
#include "cli/fit_report.h"
#include "cli/model_flags.h"
#include "cli/output.h"
#include "cli/speculation_flags.h"
#include "engine/fit_advice.h"
#include "system/sensors.h"
#include "tools/inspect.h"

namespace ochre::cli {
namespace {

// What CUDA takes on opening an H100. It stands in wherever the driver does not tell.
constexpr uint64_t usual_runtime_bytes = 260 << 20;

// "8", "7.5G", "16GiB", "7500M". Cards are sold in powers of two, so GB means GiB.
uint64_t to_card_bytes(std::string_view text) {
  const size_t end = std::min(text.find_first_not_of("0123456789."), text.size());
  const bool in_mebibytes = is_one_of(text.substr(end), "m mb mib");
  if (end == 0 || (end < text.size() && !in_mebibytes && !is_one_of(text.substr(end), "g gb gib")))
    throw Error("expected a size such as 16G or 7500M");
  const auto bytes = static_cast<uint64_t>(to_real(text.substr(0, end), 0, 1e7) * (in_mebibytes ? 1 << 20 : 1 << 30));
  if (bytes <= usual_runtime_bytes) throw Error("the runtime alone takes about {}", byte_count(usual_runtime_bytes));
  return bytes;
}

// A plan holds the model's vectors, but only their lengths matter here. This byte makes any float small and positive.
gguf::File header_alone(gguf::File file) {
  for (gguf::Tensor& tensor : file.tensors)
    tensor.derive = [](int64_t, std::span<std::byte> into) { std::ranges::fill(into, std::byte{0x3C}); };
  return file;
}

FitMachine stated_machine(const std::vector<uint64_t>& sizes, EngineOptions options) {
  if (options.main_gpu >= 0 && options.tensor_split.empty()) options.spreads = false;
  FitMachine machine;
  for (const size_t index : pick_cards(options, sizes.size())) {
    machine.rooms.push_back(
        {std::format("card{}", index), "of " + byte_count(sizes[index]), sizes[index] - usual_runtime_bytes});
    machine.runtimes.push_back({usual_runtime_bytes});
  }
  return machine;
}

FitMachine this_machine(const EngineOptions& options) {
  const Cards cards = open_cards(options);
  FitMachine machine{cards.rooms, std::vector<RuntimeShare>(cards.gpus.size(), {usual_runtime_bytes})};
  if (cards.gpus.empty()) return machine;
  for (const system::CardStatus& card : system::Sensors(system_root()).survey()) {
    const auto gpu = std::ranges::find(cards.gpus, card.pci_address, &gpu::Gpu::pci_address);
    const auto own = std::ranges::find(card.holders, process_id(), &system::Holder::pid);
    if (gpu != cards.gpus.end() && own != card.holders.end() && own->card_bytes > 0)
      machine.runtimes[gpu - cards.gpus.begin()] = {own->card_bytes.value_or(0), true};
  }
  return machine;
}

// The draft model takes the card that has the most left.
FitMachine left_over(FitMachine machine, const Fit& fit) {
  for (const Portion& portion : fit.portions) {
    if (portion.on_card) machine.rooms[portion.room].free -= portion.bytes();
  }
  if (machine.rooms.empty()) return machine;
  return {{std::ranges::max(machine.rooms, {}, &Room::free)}, {{0, true}}};
}

}  // namespace

void fit_command(Arguments arguments) {
  ModelSource source;
  EngineOptions options{.checkpoints = -1};
  SpeculationSettings speculation;
  std::vector<uint64_t> sizes;
  int slots = 1;
  bool as_json = false;
  Flags flags("fit -m FILE [-c N] [-v] [FLAGS]",
              "Says, from a model's header, what it needs and where `run` or `serve` would put it with these flags.");
  flags.add("--vram SIZES", "Ask about empty cards of these sizes, such as 16G or 16G,8G, and open none",
            [&](const std::string& list) {
              sizes.clear();
              for (const std::string& text : split(list, ',')) sizes.push_back(to_card_bytes(text));
            });
  flags.add_switch("--json", "Print one JSON object", as_json);
  add_source_flags(flags, source);
  add_engine_flags(flags, options);
  flags.add_integer("-c --ctx-size N", "Context (the least of the model's, 32,768 and what fits)", options.context, 0,
                    "CTX_SIZE");
  flags.add_integer("-np --parallel N", "A server's slots; -1 is its default (1)", slots, -1, "N_PARALLEL");
  flags.add_integer("-ctxcp --ctx-checkpoints --swa-checkpoints N", "Checkpoints (as in a chat or a server)",
                    options.checkpoints, 0, "CTX_CHECKPOINTS");
  add_speculation_flags(flags, speculation);
  add_compatibility_flags(flags, Dialect::fit);
  flags.exclude("--vram", "-dev");
  flags.parse(arguments);

  const gguf::File file = header_alone(source.open());
  speculation.open(flags, file, Tokenizer(file.metadata), options);
  const Model model = describe_model(file, options.overrides);
  options.sequences = slots > 0 ? slots : -1;
  const FitMachine machine = sizes.empty() ? this_machine(options) : stated_machine(sizes, options);

  std::string refusal;
  std::string text;
  const auto report = [&](const gguf::File& own_file, const Model& own_model, const EngineOptions& own_options,
                          const FitMachine& own_machine, const Fit& fit) {
    nlohmann::ordered_json record = describe_fit(model_label(own_file), own_model, own_options, own_machine, fit);
    text += (text.empty() ? "" : "\nThe draft model, ") + fit_as_text(record, options.verbose);
    if (!fit.fits) refusal = explain_shortage(own_model, own_options, own_machine.rooms, fit);
    return record;
  };
  const Fit fit = fit_model(model, options, machine.rooms);
  nlohmann::ordered_json record = report(file, model, options, machine, fit);
  if (speculation.model && fit.fits) {
    const Model draft = describe_model(header_alone(*speculation.model));
    const EngineOptions draft_options = speculation.for_draft(options);
    const FitMachine rest = draft_options.gpu_layers == 0 ? FitMachine() : left_over(machine, fit);
    record["draft"] =
        report(*speculation.model, draft, draft_options, rest, fit_model(draft, draft_options, rest.rooms));
  }
  write_output(as_json ? record.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n"
                       : printable(text, "\n"));
  if (!refusal.empty()) throw Error("{}", refusal);
}

}  // namespace ochre::cli
