#include "tools/perplexity.h"

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/log.h"
#include "base/output_check.h"
#include "base/process.h"
#include "cli/commands.h"
#include "cli/compatibility.h"
#include "cli/input.h"
#include "cli/model_flags.h"
#include "cli/output.h"
#include "text/tokenizer.h"

namespace ochre::cli {
namespace {

struct PerplexitySettings {
  ModelSource source;
  EngineOptions engine;  // `context` is the length of a chunk
  std::string text_path;
  std::string base_path;
  bool compares = false;
  int chunks = -1;
};

PerplexitySettings parse_perplexity(Arguments arguments) {
  PerplexitySettings settings;
  Flags flags("perplexity -m FILE -f TEXT [FLAGS]",
              "Measures perplexity, or divergence from a base model, as llama-perplexity does.\n"
              "The text is taken byte for byte. With -ub 1, rows go through the decoding kernels.");
  add_source_flags(flags, settings.source);
  flags.section("Measurement");
  flags.add_text("-f --file FILE", "The text", settings.text_path);
  flags.add_integer("-c --ctx-size N", "Tokens in a chunk (512, or the base's)", settings.engine.context,
                    Corpus::shortest_chunk, "CTX_SIZE");
  flags.add_integer("--chunks N", "The most chunks to evaluate (all)", settings.chunks, -1);
  flags.add_text("--kl-divergence-base --save-all-logits FILE", "Write the logits here", settings.base_path);
  flags.add_switch("--kl-divergence", "Read that file instead, tokens included, and compare", settings.compares);
  add_engine_flags(flags, settings.engine);
  add_compatibility_flags(flags, Dialect::engine);
  flags.parse(arguments);
  if (settings.compares && settings.base_path.empty()) {
    throw Error("--kl-divergence: has nothing to compare with; add --kl-divergence-base FILE");
  }
  if (!settings.compares && settings.text_path.empty()) throw Error("no text is named; give -f FILE");
  return settings;
}

std::unique_ptr<Engine> start(const gguf::File& file, EngineOptions options, const Corpus& corpus) {
  options.context = corpus.chunk_length;
  auto engine = start_engine(file, options);
  log("evaluating {} chunks of {} tokens", corpus.chunks(), corpus.chunk_length);
  return engine;
}

void print_perplexity(const PerplexitySettings& settings, const gguf::File& file, const Corpus& corpus, int vocabulary,
                      EvaluationOptions options) {
  if (!settings.base_path.empty()) {
    // A logits file does not identify its model, so an existing one may be the base that the user meant to read.
    check_output(settings.base_path, {.input_paths = {file.path, settings.text_path},
                                      .refusal_reason = "is kept (add --kl-divergence to compare with a base)"});
  }
  // Ctrl-C unwinds, so that the unfinished file is removed.
  const Interruption interruption;
  options.poll = [&] {
    if (interruption.requested()) throw Error("interrupted");
  };
  std::optional<LogitsWriter> writer;
  if (!settings.base_path.empty()) writer.emplace(settings.base_path, corpus, vocabulary);
  const auto engine = start(file, settings.engine, corpus);
  const auto report = [](int chunk, const Perplexity& so_far) { print("[{}]{:.4f},", chunk, so_far.estimate().value); };
  const Estimate result = measure_perplexity(*engine, corpus, options, writer ? &*writer : nullptr, report).estimate();
  print("\n");
  if (writer) writer->commit();
  write_output(std::format("Final estimate: PPL = {:.4f} +/- {:.5f}\n", result.value, result.error), stderr);
}

Estimate mean_of(const Moments& moments) {
  return {moments.mean(), moments.error_of_mean()};
}

std::string plus_minus(Estimate estimate, int digits, double factor = 1) {
  return std::format("{:10.{}f} ± {:10.{}f}", estimate.value * factor, digits, estimate.error * factor, digits);
}

std::string percent(Estimate estimate) {
  return std::format("{:6.3f} ± {:5.3f} %", estimate.value * 100, estimate.error * 100);
}

void print_chunk(int chunk, const Divergence& so_far) {
  if (chunk == 1) {
    print("chunk{:>26}{:>26}{:>26}{:>20}{:>20}\n", "PPL", "ln(PPL(Q)/PPL(base))", "KL Divergence", "Δp RMS",
          "Same top p");
  }
  print("{:5}{:>26}{:>26}{:>26}{:>20}{:>20}\n", chunk, plus_minus(so_far.model.estimate(), 4),
        plus_minus(mean_of(so_far.loss_difference), 5), plus_minus(mean_of(so_far.kl), 7),
        percent(so_far.rms_probability_change()), percent(mean_of(so_far.same_top)));
}

std::string percentile_label(double rank) {
  if (rank == 100) return "Maximum";
  if (rank == 0) return "Minimum";
  return rank == 50 ? "Median " : std::format("{:4.1f}%  ", rank);
}

// The labels are llama-perplexity's, because scripts search for them.
void print_summary(const Divergence& result) {
  const auto line = [](std::string_view label, const std::string& text) { print("{:<30}: {}\n", label, text); };
  print("\n====== Perplexity statistics ======\n");
  line("Mean PPL(Q)", plus_minus(result.model.estimate(), 6));
  line("Mean PPL(base)", plus_minus(result.base.estimate(), 6));
  line("Cor(ln(PPL(Q)), ln(PPL(base)))", std::format("{:6.2f}%", 100 * result.loss_correlation()));
  line("Mean ln(PPL(Q)/PPL(base))", plus_minus(mean_of(result.loss_difference), 6));
  line("Mean PPL(Q)/PPL(base)", plus_minus(result.perplexity_ratio(), 6));
  line("Mean PPL(Q)-PPL(base)", plus_minus(result.perplexity_difference(), 6));

  print("\n====== KL divergence statistics ======\nMean    KLD: {}\n", plus_minus(mean_of(result.kl), 8));
  for (const double rank : {100.0, 99.9, 99.0, 95.0, 90.0, 50.0, 10.0, 5.0, 1.0, 0.1, 0.0}) {
    print("{} KLD: {:10.8f}\n", percentile_label(rank), percentile(result.kl_values, rank / 100));
  }

  print("\n====== Token probability statistics ======\nMean    Δp: {}\n", percent(mean_of(result.probability_change)));
  for (const double rank : {100.0, 99.9, 99.0, 95.0, 90.0, 75.0, 50.0, 25.0, 10.0, 5.0, 1.0, 0.1, 0.0}) {
    print("{} Δp: {:6.3f}%\n", percentile_label(rank), 100 * percentile(result.probability_changes, rank / 100));
  }
  print("RMS Δp    : {}\nSame top p: {}\n", percent(result.rms_probability_change()),
        percent(mean_of(result.same_top)));
}

void print_divergence(const PerplexitySettings& settings, const gguf::File& file, int vocabulary,
                      const EvaluationOptions& options) {
  const LogitsReader base(settings.base_path, vocabulary);
  Corpus corpus = base.corpus();
  if (settings.engine.context > 0 && settings.engine.context != corpus.chunk_length) {
    throw Error("{}: holds chunks of {} tokens, not {}; leave out -c", settings.base_path, corpus.chunk_length,
                settings.engine.context);
  }
  if (!settings.text_path.empty()) log("the tokens come from {}, not from {}", settings.base_path, settings.text_path);
  corpus.limit(settings.chunks);
  print_summary(measure_divergence(*start(file, settings.engine, corpus), corpus, options, base, print_chunk));
}

}  // namespace

void perplexity_command(Arguments arguments) {
  const PerplexitySettings settings = parse_perplexity(arguments);
  const gguf::File file = settings.source.open();
  const int vocabulary = describe_model(file).vocabulary;
  const Tokenizer tokenizer(file.metadata);
  const EvaluationOptions options{.phase = settings.engine.batch_rows == 1 ? Phase::decode : Phase::prompt,
                                  .bos = tokenizer.adds_bos() ? tokenizer.bos() : std::nullopt};
  if (settings.compares) {
    print_divergence(settings, file, vocabulary, options);
  } else {
    print_perplexity(settings, file,
                     read_corpus(settings.text_path, tokenizer, settings.engine.context, settings.chunks), vocabulary,
                     options);
  }
}

}  // namespace ochre::cli
