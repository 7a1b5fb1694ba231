#include "cli/sampler_flags.h"

#include <cmath>
#include <cstdint>
#include <map>
#include <random>
#include <string>

#include "base/error.h"
#include "base/log.h"
#include "cli/input.h"
#include "cli/output.h"

namespace ochre::cli {
namespace {

void apply_parameters(Flags& flags, const hub::Preset& preset, int64_t trained_context) {
  static const std::map<std::string_view, std::string_view> flag_names = {
      {"temperature", "--temp"},
      {"top_k", "--top-k"},
      {"top_p", "--top-p"},
      {"min_p", "--min-p"},
      {"repeat_penalty", "--repeat-penalty"},
      {"repeat_last_n", "--repeat-last-n"},
      {"presence_penalty", "--presence-penalty"},
      {"frequency_penalty", "--frequency-penalty"},
      {"seed", "-s"},
      {"num_predict", "-n"},
      {"num_ctx", "-c"},
  };
  std::string ignored;
  for (auto [name, value] : preset.parameters) {
    const auto flag = flag_names.find(name);
    if (flag == flag_names.end()) {
      ignored += (ignored.empty() ? "" : ", ") + printable(name.substr(0, 40));
    } else if (!flags.given(flag->second)) {
      if (name == "num_ctx") value = std::min(value, static_cast<double>(trained_context));  // as Ollama does
      const std::string text = std::format("{:.15g}", value);
      flags.set(flag->second, text,
                std::format("{}: its {} is {}, which {} would replace", preset.origin, name, text, flag->second));
    }
  }
  if (!ignored.empty()) log("{}: these parameters have no effect: {:.300}", preset.origin, ignored);
}

}  // namespace

void add_sampler_flags(Flags& flags, GenerationOptions& options) {
  SamplerSettings& sampler = options.sampler;
  const auto real = [](float& into, double least, double most) {
    return [&into, least, most](const std::string& text) { into = static_cast<float>(to_real(text, least, most)); };
  };
  sampler.seed = std::random_device()();

  flags.section("Sampling");
  flags.add_integer("-n --predict --n-predict N", "The most tokens in an answer (-1: no limit)", options.max_tokens, -2,
                    "N_PREDICT");
  flags.add("--temp --temperature X", "0 takes the likeliest token (0.8)", real(sampler.temperature, -1, 1000),
            "TEMPERATURE");
  flags.add_integer("--top-k N", "Keep the N likeliest tokens; 0 keeps all (40)", sampler.top_k, -1, "TOP_K");
  flags.add("--top-p X", "Keep the likeliest tokens that sum to X (0.95)", real(sampler.top_p, 0, 1), "TOP_P");
  flags.add("--min-p X", "Drop tokens below X times the likeliest (0.05)", real(sampler.min_p, 0, 1), "MIN_P");
  flags.add("--repeat-penalty X", "Divides the logits of recent tokens (1)", real(sampler.repeat_penalty, 0.001, 1000),
            "REPEAT_PENALTY");
  flags.add("--presence-penalty X", "Subtracted from them once (0)", real(sampler.presence_penalty, -1000, 1000),
            "PRESENCE_PENALTY");
  flags.add("--frequency-penalty X", "Subtracted for each occurrence (0)", real(sampler.frequency_penalty, -1000, 1000),
            "FREQUENCY_PENALTY");
  flags.add_integer("--repeat-last-n N", "How many tokens are recent; -1 is all (64)", options.penalty_window, -1);
  DrySettings& dry = options.dry;
  flags.add("--dry-multiplier X", "Penalises tokens that extend a repetition (0: off)", real(dry.multiplier, 0, 1000));
  flags.add("--dry-base X", "By this factor for each further token (1.75)", real(dry.base, 1, 1000));
  flags.add_integer("--dry-allowed-length N", "The shortest repetition that is penalised (2)", dry.allowed_length, 0);
  flags.add_integer("--dry-penalty-last-n N", "How many tokens are searched; -1 is all (-1)", dry.window, -1);
  flags.add("--dry-sequence-breaker TEXT", "Ends a repetition; repeat it, or give none (a line break, : \" *)",
            [&dry, is_first = true](const std::string& text) mutable {
              if (std::exchange(is_first, false) || text == "none") dry.breakers.clear();
              if (text != "none") dry.breakers.push_back(expand_escapes(text));
            });
  flags.add("-s --seed N", "Random seed (-1: a new one)", [&sampler](const std::string& text) {
    const double seed = to_real(text, -1, UINT32_MAX);
    if (seed != std::floor(seed)) throw Error("expected a whole number");
    sampler.seed = seed < 0 || seed == UINT32_MAX ? std::random_device()() : static_cast<uint32_t>(seed);
  });
  flags.add("-r --reverse-prompt TEXT", "The answer ends before it; repeat it for more",
            [&options](const std::string& text) {
              if (!text.empty()) options.stops.push_back(expand_escapes(text));
            });
  flags.add_switch("--ignore-eos", "Never draw an end token", options.ban_end);
}

void apply_model_defaults(Flags& flags, const gguf::Metadata& metadata, const hub::Preset& preset,
                          GenerationOptions& options) {
  const std::string context_key = metadata.text("general.architecture", "") + ".context_length";
  apply_parameters(flags, preset, metadata.integer(context_key, INT32_MAX));
  if (!flags.given("-r")) options.stops = preset.stops;
  constexpr std::pair<const char*, const char*> keys[] = {
      {"--temp", "temp"},
      {"--top-k", "top_k"},
      {"--top-p", "top_p"},
      {"--min-p", "min_p"},
      {"--repeat-penalty", "penalty_repeat"},
      {"--repeat-last-n", "penalty_last_n"},
  };
  for (const auto& [flag, name] : keys) {
    const std::string key = std::string("general.sampling.") + name;
    if (!metadata.has(key) || flags.given(flag)) continue;
    flags.set(flag, std::format("{}", metadata.real(key)), std::format("{}: {}", metadata.origin, key));
  }
  for (const char* key : {"general.sampling.mirostat", "general.sampling.xtc_probability"}) {
    if (metadata.real(key, 0) != 0) log("{}: suggests {}, a sampler that ochre lacks", metadata.origin, key);
  }
}

}  // namespace ochre::cli
