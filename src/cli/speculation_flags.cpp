#include "cli/speculation_flags.h"

#include "base/error.h"
#include "base/log.h"
#include "cli/model_flags.h"

namespace ochre::cli {
namespace {

constexpr std::string_view other_types =
    "draft-eagle3 draft-dflash draft-dspark ngram-map-k ngram-map-k4v ngram-mod ngram-cache";

}  // namespace

void add_speculation_flags(Flags& flags, SpeculationSettings& settings) {
  flags.section("Speculation");
  const auto set_types = [&](const std::string& list) {
    for (const std::string& word : split(list, ',')) {
      const std::string type = to_choice(word, "none ngram-simple draft-mtp draft-simple " + std::string(other_types));
      settings.looks_up |= type.starts_with("ngram-");
      if (is_one_of(type, other_types)) {
        flags.note(type.starts_with("ngram-")
                       ? "is taken as ngram-simple, which gives the same answers"
                       : "has no effect: ochre lacks that kind of draft, and answers without it");
      }
      settings.wants_head |= type == "draft-mtp";
      settings.wants_model |= type == "draft-simple";
    }
  };
  flags.add("--spec-type LIST", "none, ngram-simple, draft-mtp, draft-simple (draft-simple with -md, else none)",
            set_types, "SPEC_TYPE");
  flags.add(
      "--spec-draft-n-max N", "The most tokens guessed in one round, up to 15 (3)",
      [&](const std::string& text) { settings.guesses = std::min(to_integer(text, 0), most_guesses); },
      "SPEC_DRAFT_N_MAX");
  flags.add_text("-md --model-draft --spec-draft-model FILE", "A small model with the same vocabulary",
                 settings.model_path, "SPEC_DRAFT_MODEL");
  flags.add(
      "-ngld --spec-draft-ngl --gpu-layers-draft --n-gpu-layers-draft N", "Its layers on the GPU (auto)",
      [&](const std::string& text) { settings.model_gpu_layers = to_gpu_layers(text); }, "N_GPU_LAYERS_DRAFT");
  flags.add_switch("--spec-backoff / --no-spec-backoff", "Guess less when that is faster (on)", settings.backs_off);
}

void SpeculationSettings::open(const Flags& flags, const gguf::File& target, const Tokenizer& tokenizer,
                               EngineOptions& options) {
  // Launchers name a file that holds only an MTP layer this way.
  const std::string head_key = target.metadata.text("general.architecture", "") + ".nextn_predict_layers";
  if (wants_head && !wants_model && !model_path.empty() && target.metadata.integer(head_key, 0) == 0) {
    log("--spec-type draft-mtp: has no effect: ochre takes an MTP layer only from the model's own file");
    wants_head = false;
  }
  options.overrides.loads_draft = wants_head;
  options.guesses = looks_up || wants_head || !model_path.empty() ? guesses : 0;
  if (wants_model && model_path.empty()) throw Error("--spec-type draft-simple: needs a draft model; give -md FILE");
  if (model_path.empty()) return;
  if (flags.given("--spec-type") && !wants_model) {
    log("{}: is not used, since --spec-type does not name draft-simple", model_path);
    return;
  }
  model = gguf::read(model_path);
  describe_model(*model);
  require_same_vocabulary(target, tokenizer, *model);
}

EngineOptions SpeculationSettings::for_draft(EngineOptions options) const {
  if (options.gpu_layers != 0) options.gpu_layers = model_gpu_layers;
  options.host_expert_layers = -1;
  options.overrides = {};
  options.sequences = 1;
  if (std::exchange(options.ring, nullptr) != nullptr) options.tensor_split.clear();
  options.purpose = Purpose::draft;
  return options;
}

Speculation SpeculationSettings::start(Engine& target, EngineOptions options) const {
  Speculation speculation{.guesses = guesses, .backs_off = backs_off};
  if (looks_up) speculation.drafters.push_back(make_lookup_drafter());
  if (wants_head) speculation.drafters.push_back(make_head_drafter(target));
  if (!model) return speculation;
  options = for_draft(std::move(options));
  options.pool = target.pool();
  auto draft = std::make_unique<Engine>(*model, options);
  log("draft model: {}", draft->placement().summary());
  speculation.drafters.push_back(make_model_drafter(std::move(draft)));
  return speculation;
}

}  // namespace ochre::cli
