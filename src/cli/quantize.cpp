#include "tools/quantize.h"

#include <algorithm>
#include <regex>
#include <sstream>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "hub/gguf_kind.h"
#include "hub/progress.h"
#include "weights/recoding.h"

namespace ochre::cli {
namespace {

// `std::regex` recurses on the length of its pattern and text.
constexpr size_t longest_searched = 1000;

using Rules = std::vector<std::pair<std::regex, const Format*>>;

const Format* to_format(const std::string& text) {
  std::string names;
  for (const Format* format : formats()) {
    if (format->is_writable()) names += std::format("{}{}", names.empty() ? "" : " ", format->name);
  }
  return find_format(to_choice(text, names));
}

void add_rule(const std::string& text, Rules& rules) {
  const size_t sign = text.rfind('=');
  if (sign == 0 || sign > longest_searched)
    throw Error("expected PATTERN=TYPE, such as attn_q=q8_0, and found '{}'", text.substr(0, 60));
  try {
    rules.emplace_back(std::regex(text.substr(0, sign), std::regex::icase), to_format(text.substr(sign + 1)));
  } catch (const std::regex_error&) {
    throw Error("'{}' is not a regular expression", text.substr(0, sign));
  }
}

void add_override(const std::string& text, gguf::Metadata& metadata) {
  const size_t sign = text.find('='), colon = text.find(':', sign);
  if (sign == 0 || colon == std::string::npos) throw Error("expected KEY=TYPE:VALUE, such as general.name=str:Mine");
  const std::string kind = to_choice(text.substr(sign + 1, colon - sign - 1), "int float bool str");
  const std::string word = text.substr(colon + 1);
  metadata.values[text.substr(0, sign)] = kind == "int"     ? gguf::Value::u32(to_integer(word, 0))
                                          : kind == "float" ? gguf::Value::f32(to_real(word, -1e38, 1e38))
                                          : kind == "bool"  ? gguf::Value::boolean(to_switch(word))
                                                            : gguf::Value::text(word);
}

struct QuantizeSettings {
  std::string input, output, type, importance;
  std::vector<std::string> included, excluded;
  Rules rules;
  bool has_default_output = false;
  bool is_dry = false;
  bool is_stochastic = false;
  int seed = 0;
  QuantizeOptions options;
};

void add_flags(Flags& flags, QuantizeSettings& settings) {
  QuantizeOptions& options = settings.options;
  const auto into = [](const Format*& format) {
    return [&format](const std::string& text) { format = to_format(text); };
  };
  const auto onto = [](std::vector<std::string>& words) {
    return [&words](const std::string& text) { words.push_back(text); };
  };
  std::string names;
  for (const Mix& mix : mixes()) names += std::format(" {}", mix.name);
  flags.section("Quantisation");
  flags.add_text("-m --model INPUT", "The GGUF to read", settings.input);
  flags.add_text("--outfile OUTPUT", "The GGUF to write (ggml-model-TYPE.gguf beside the input)", settings.output);
  flags.add_text("--type TYPE", "One of" + names, settings.type);
  flags.add_integer("-t --threads THREADS", "Threads (one for each core)", options.threads, -1);
  flags.add_switch("--allow-requantize", "Accept matrices that are already quantised", options.allows_requantizing);
  flags.add_switch("--dry-run", "Print each tensor's type and size, and write nothing", settings.is_dry);
  flags.add_switch("--keep-split", "Write as many parts as the input has", options.keeps_split);
  flags.add("--prune-layers N,N", "Leave out these layers", [&](const std::string& text) {
    for (const std::string& layer : split(text, ',')) options.pruned_layers.insert(to_integer(layer, 0));
  });
  flags.add("--override-kv KEY=TYPE:VALUE", "Set a key to an int, float, bool or str; may be repeated",
            [&](const std::string& text) { add_override(text, options.overrides); });
  flags.section("Types of single matrices");
  flags.add_switch("--pure", "Give every matrix the main type", options.is_pure);
  flags.add_switch("--leave-output-tensor", "Copy output.weight as it is", options.leaves_output);
  flags.add("--output-tensor-type TYPE", "The type of the output matrix", into(options.output_format));
  flags.add("--token-embedding-type TYPE", "The type of the embedding", into(options.embedding_format));
  flags.add("--tensor-type PATTERN=TYPE",
            "The type of matrices whose names match; may be repeated, and the first match counts",
            [&](const std::string& text) { add_rule(text, settings.rules); });
  flags.add("--tensor-type-file FILE", "The same, with spaces or lines between them", [&](const std::string& path) {
    std::istringstream words(read_text(path));
    for (std::string word; words >> word;) add_rule(word, settings.rules);
  });
  flags.section("Importance");
  flags.add_text("--imatrix FILE", "An importance matrix from llama-imatrix", settings.importance);
  flags.add("--include-weights WORD", "Use it only for names with this in them; may be repeated",
            onto(settings.included));
  flags.add("--exclude-weights WORD", "Use it for all other names; may be repeated", onto(settings.excluded));
  flags.exclude("--include-weights", "--exclude-weights");
  flags.section("Experimental");
  flags.add("--route NAME", "native, or fp8-sr: round fp8 weights stochastically (native)",
            [&](const std::string& text) { settings.is_stochastic = to_choice(text, "native fp8-sr") == "fp8-sr"; });
  flags.add_integer("-s --seed N", "The seed of fp8-sr (0)", settings.seed, 0);
}

bool names_a_mix(const std::string& word) {
  try {
    find_mix(word);
    return true;
  } catch (const Error&) {
    return false;
  }
}

void parse_quantize(Arguments arguments, QuantizeSettings& settings) {
  Flags flags("quantize [FLAGS] INPUT [OUTPUT] TYPE [THREADS]",
              "Writes a copy of a model with its matrices in another type.");
  add_flags(flags, settings);
  flags.parse(arguments, {"-m", "--outfile", "--type", "-t"});
  // Without an output, each later word has landed one place early.
  if (names_a_mix(settings.output)) {
    if (!settings.type.empty()) flags.set("-t", settings.type, settings.type);
    settings.type = std::exchange(settings.output, "");
  }
  if (settings.type.empty() && !settings.output.empty() && !Path(settings.output).has_extension())
    find_mix(settings.output);
  if (settings.input.empty() || settings.type.empty())
    throw Error("a word is missing; the usage is `ochre quantize INPUT OUTPUT TYPE`");
  if (settings.importance.empty() && !(settings.included.empty() && settings.excluded.empty()))
    throw Error("--include-weights and --exclude-weights choose among an importance matrix's entries; add --imatrix");
  settings.options.mix = find_mix(settings.type);
  settings.has_default_output = settings.output.empty();
  if (settings.has_default_output)
    settings.output =
        Path(settings.input).replace_filename(std::format("ggml-model-{}.gguf", settings.options.mix.name)).string();
}

void check_outputs(const QuantizeSettings& settings, const gguf::File& file) {
  const std::vector<Path> paths = get_output_paths(file, settings.options, settings.output);
  const Path first_part = file.metadata.origin;
  ReplacementPolicy policy = hub::make_gguf_policy(hub::classify_gguf(first_part), {file.path}, paths.size() > 1);
  policy.input_paths.emplace_back(settings.importance);
  policy.is_default_name = settings.has_default_output;
  for (const Path& path : paths) check_output(path, policy);
}

void report(const gguf::File& file, const Quantization& plan, const QuantizeOptions& options) {
  std::set<std::string_view> forks;
  int sparse = 0;
  for (const auto& [source, stored, searches] : plan.entries) {
    if (!stored.type->fork.empty()) forks.insert(stored.type->fork);
    sparse += stored.type != source.type && layout_of(format_of(stored).layout).is_sparse;
  }
  if (plan.is_lossless) log("only the groups change, so every weight keeps its value");
  if (plan.fallbacks > 0)
    log("{} matrices take another type, since their rows are not whole blocks; --dry-run lists the types",
        plan.fallbacks);
  if (sparse > 0)
    log("{} matrices keep only two of every four weights, which ruins a model not trained for it", sparse);
  if (plan.guided > 0) log("the importance matrix covers {} matrices", plan.guided);
  for (const std::string_view fork : forks) log("upstream llama.cpp cannot read {}'s types", fork);
  log("{}: {} of weights become {}, at {:.2f} bits each", options.mix.name, byte_count(file.tensor_bytes()),
      byte_count(plan.bytes()), 8.0 * plan.bytes() / std::max<uint64_t>(1, plan.parameters()));
}

}  // namespace

void quantize_command(Arguments arguments) {
  QuantizeSettings settings;
  parse_quantize(arguments, settings);
  QuantizeOptions& options = settings.options;
  const gguf::File file = gguf::read(settings.input);
  if (!settings.is_dry) check_outputs(settings, file);
  if (!settings.importance.empty()) {
    options.importance = ImportanceMatrix(settings.importance);
    const auto is_covered = [&](const gguf::Tensor& tensor) {
      return is_quantisable(tensor) && options.importance.covers(tensor);
    };
    options.importance.filter(settings.included.empty() ? settings.excluded : settings.included,
                              !settings.included.empty());
    if (std::ranges::none_of(file.tensors, is_covered)) {
      throw Error("{}: has no entry for the chosen matrices of {}; use an importance matrix of this model",
                  settings.importance, settings.input);
    }
  }
  options.format_by_name = [&](const std::string& name) -> const Format* {
    const auto rule = std::ranges::find_if(settings.rules, [&](const auto& each) {
      return std::regex_search(name.substr(0, longest_searched), each.first);
    });
    return rule == settings.rules.end() ? nullptr : rule->second;
  };
  const Quantization plan = plan_quantization(file, options);
  if (settings.is_stochastic) {
    const auto is_rounded = [](const auto& entry) {
      return entry.stored.type != entry.source.type && has_fp8_codes(format_of(entry.stored));
    };
    if (std::ranges::none_of(plan.entries, is_rounded))
      throw Error("--route fp8-sr: no matrix becomes fp8; choose F8E4M3, F8E5M2 or MXFP8");
    options.stochastic = settings.seed;
  }
  report(file, plan, options);
  if (settings.is_dry) {
    for (const auto& [source, stored, searches] : plan.entries) {
      print("{:<40} {:<20} {:<10} {:<10} {:>12}\n", printable(stored.name), gguf::describe_shape(stored.shape),
            source.type->name, stored.type->name, byte_count(stored.bytes()));
    }
    return;
  }
  const Interruption interruption;  // Ctrl-C unwinds, so that the temporary file is removed
  const uint64_t total_bytes = plan.bytes();
  hub::Progress progress("writing " + settings.output, total_bytes);
  uint64_t written_bytes = 0;
  write_quantization(file, plan, options, settings.output, [&](uint64_t bytes) {
    if (interruption.requested()) throw Error("{}: the quantisation was interrupted", settings.output);
    progress.advance(bytes);
    written_bytes += bytes;
    if (written_bytes == total_bytes) check_outputs(settings, file);  // another process may have taken the name
  });
}

}  // namespace ochre::cli
