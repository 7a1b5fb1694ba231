// The two benchmarks that time a prompt and generation together: along the depth, and along the number of sequences.
#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/compatibility.h"
#include "cli/model_flags.h"
#include "cli/sweep_report.h"
#include "engine/fit.h"
#include "tools/inspect.h"

namespace ochre::cli {
namespace {

Flags::Setter counts(std::vector<int>& into, int most) {
  return [&into, most](const std::string& list) {
    into.clear();
    for (const std::string& text : split(list, ',')) into.push_back(to_integer(text, 1, most));
  };
}

bool only_draws(const ModelSource& source, const SweepReport& report) {
  return report.has_overlays() && !source.is_named();
}

std::string label_of(const gguf::File& file, const Engine& engine) {
  return std::format("ochre, {} on {}", model_label(file), engine.placement().stages.back().description);
}

}  // namespace

void sweep_bench_command(Arguments arguments) {
  ModelSource source;
  EngineOptions options{.checkpoints = 1, .purpose = Purpose::measurement};
  int end = 8192;
  int generated = 0;
  Flags flags("sweep-bench -m FILE [FLAGS]",
              "At each depth from 0, in steps of -ub, times generation and then a prompt of -ub tokens.");
  add_source_flags(flags, source);
  flags.section("Test");
  flags.add(
      "-c --ctx-size N", "Depths stay below this (8192)",
      [&](const std::string& text) { end = to_integer(text, 1, largest_context); }, "CTX_SIZE");
  flags.add("-n --predict --n-predict N", "Tokens generated at each depth (a quarter of -ub)",
            [&](const std::string& text) { generated = to_integer(text, -1, largest_context); });
  flags.add_switch("-wb --warmup-batch", "No effect: a batch is always run first, untimed", [](bool) {});
  SweepReport report(flags, false);
  add_engine_flags(flags, options);
  add_compatibility_flags(flags, Dialect::sweep);
  flags.parse(arguments);
  report.prepare();
  if (only_draws(source, report)) return report.finish();

  if (options.batch_rows == 0) options.batch_rows = 512;
  Round round{.prompt = options.batch_rows, .generated = generated > 0 ? generated : divide_up(options.batch_rows, 4)};
  options.context = (end - 1) / round.prompt * round.prompt + std::max(round.prompt, round.generated);
  const gguf::File file = source.open();
  const auto engine = start_engine(file, options);
  bench(*engine, {round.prompt, 0}, {.repetitions = 0});
  bench(*engine, {0, 1}, {.repetitions = 0});
  for (; round.depth < end; round.depth += round.prompt)
    report.add(*engine, time_at_depth(*engine, round), label_of(file, *engine));
  report.finish();
}

void batched_bench_command(Arguments arguments) {
  ModelSource source;
  EngineOptions options{.checkpoints = 1, .purpose = Purpose::measurement};
  std::vector<int> prompts = {128}, generated = {128}, sequences = {1, 2, 4, 8, 16};
  bool shares_prompt = false;
  int limit = 0;
  Flags flags("batched-bench -m FILE [FLAGS]",
              "Times prompts, and then generation, for several sequences at once. Every combination runs.");
  add_source_flags(flags, source);
  flags.section("Test");
  flags.add("-npp LIST", "Prompt tokens of each sequence (128)", counts(prompts, largest_context));
  flags.add("-ntg LIST", "Generated tokens of each sequence (128)", counts(generated, largest_context));
  flags.add("-npl LIST", "Sequences (1,2,4,8,16)", counts(sequences, most_sequences));
  flags.add_switch("-pps", "The sequences share one prompt", shares_prompt);
  flags.add_integer("-c --ctx-size N", "Leave out the tests that need more positions", limit, 0, "CTX_SIZE");
  SweepReport report(flags, true);
  add_engine_flags(flags, options);
  add_compatibility_flags(flags, Dialect::sweep);
  flags.parse(arguments);
  report.prepare();
  if (only_draws(source, report)) return report.finish();

  std::ranges::sort(sequences);
  std::vector<Round> rounds;
  for (const int prompt : prompts) {
    for (const int tokens : generated) {
      for (const int count : sequences) {
        const Round round{prompt, tokens, count, shares_prompt};
        if (round.positions() > (limit > 0 ? std::min(limit, largest_context) : largest_context)) {
          log("left out {} sequences of {} and {} tokens, which need -c {}", count, prompt, tokens, round.positions());
          continue;
        }
        rounds.push_back(round);
        options.sequences = std::max(options.sequences, count);
        // Each sequence copies the page in which it parts from a shared prompt.
        options.context =
            std::max<int>(options.context, round.positions() + (shares_prompt ? count * page_positions : 0));
      }
    }
  }
  if (rounds.empty()) throw Error("no test fits in the context; raise -c, or leave it out");
  const gguf::File file = source.open();
  const auto engine = start_engine(file, options);
  for (const Round& round : rounds) {
    time_together(*engine, {std::min(round.prompt, page_positions), 1, round.sequences, shares_prompt});
    report.add(*engine, time_together(*engine, round),
               std::format("{}, PP {}, TG {}", label_of(file, *engine), round.prompt, round.generated));
  }
  report.finish();
}

}  // namespace ochre::cli
