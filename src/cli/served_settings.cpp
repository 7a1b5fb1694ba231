#include "cli/served_settings.h"

#include <utility>

#include "base/log.h"
#include "base/printable.h"
#include "cli/model_flags.h"
#include "cli/sampler_flags.h"
#include "cli/version.h"

namespace ochre::cli {

void ServedSettings::add_flags(Flags& flags) {
  add_chat_flags(flags);
  add_sampler_flags(flags, generation);
  add_speculation_flags(flags, speculation);
  add_engine_flags(flags, engine);
  add_pooling_flag(flags, engine);
  add_scheduler_flags(flags);
}

void ServedSettings::add_chat_flags(Flags& flags) {
  flags.section("Chat");
  add_template_flags(flags, templates);
  flags.add(
      "--reasoning-format FORMAT",
      "auto, deepseek or deepseek-legacy: in a field of its own; none: in the content (auto)",
      [this](const std::string& text) {
        extracts_reasoning = to_choice(text, "auto deepseek deepseek-legacy none") != "none";
      },
      "THINK");
  flags.add_switch("--prefill-assistant / --no-prefill-assistant", "Continue a final assistant message (on)",
                   continues_assistant, "PREFILL_ASSISTANT");
  flags.add_switch("-sp --special", "Control tokens appear in answers", generation.special);
}

void ServedSettings::add_scheduler_flags(Flags& flags) {
  flags.add_integer("-c --ctx-size N",
                    "Positions that all slots share (the least of the model's, 32,768 and what fits)", engine.context,
                    0, "CTX_SIZE");
  flags.add_integer("-np --parallel N", "Slots: answers at once (16; 4 with recurrent state)", slots, -1, "N_PARALLEL");
  flags.add_integer("--queue N", "Requests that may wait for a slot (256)", queue, 0);
  flags.add_integer("-ctxcp --ctx-checkpoints --swa-checkpoints N",
                    "Places that a later prompt can go back to (as fit in 512 MiB)", engine.checkpoints, 0,
                    "CTX_CHECKPOINTS");
  flags.add_switch("--cache-prompt / --no-cache-prompt", "Reuse the start of earlier prompts (on)",
                   generation.reuses_cache, "CACHE_PROMPT");
}

std::unique_ptr<server::ServedModel> ServedSettings::load(Flags& flags, const std::string& name,
                                                          const hub::Located& located) {
  const auto& [path, preset] = located;
  const gguf::File file = gguf::read(path);
  std::unique_ptr<server::ServedModel> model = prepare(flags, name, file, preset);
  start(*model, file);
  return model;
}

std::unique_ptr<server::ServedModel> ServedSettings::prepare(Flags& flags, const std::string& name,
                                                             const gguf::File& file, const hub::Preset& preset) {
  auto model = std::make_unique<server::ServedModel>();
  model->name = name;
  model->path = file.path.string();
  model->build = describe_build();
  model->parameters = file.parameters();
  model->file_bytes = file.tensor_bytes();
  model->tokenizer = std::make_unique<Tokenizer>(file.metadata);

  if (const auto source = templates.choose(file.metadata, preset.hint)) {
    model->chat.emplace(source->text, source->origin, *model->tokenizer, templates.variables, preset.preamble);
  } else {
    log("{}: has no chat template, so it only completes text; give --chat-template-file",
        printable(file.metadata.origin));
  }
  apply_model_defaults(flags, file.metadata, preset, generation);
  model->defaults = generation;
  // -1 and its unsigned twin ask for a new seed, and are never the seed themselves.
  model->fixes_seed = flags.given("-s") && to_real(flags.value("-s"), -1, UINT32_MAX) == model->defaults.sampler.seed;
  model->extracts_reasoning = extracts_reasoning;
  model->continues_assistant = continues_assistant;

  speculation.open(flags, file, *model->tokenizer, engine);
  return model;
}

void ServedSettings::start(server::ServedModel& model, const gguf::File& file) {
  engine.sequences = slots > 0 ? slots : -1;
  model.engine = start_engine(file, engine);
  Speculation started = speculation.start(*model.engine, engine);
  model.speculates = !started.drafters.empty();
  model.scheduler =
      std::make_unique<Scheduler>(*model.engine, *model.tokenizer, SchedulerOptions{queue, std::move(started)});
}

std::string describe_build() {
  return std::format("b{}-{}", build_number, build_commit);
}

}  // namespace ochre::cli
