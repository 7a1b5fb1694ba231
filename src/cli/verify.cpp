#include "tools/verify.h"

#include "base/error.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "cli/output.h"
#include "system/fields.h"

namespace ochre::cli {

void verify_command(Arguments arguments) {
  ModelSource source;
  EngineOptions options;
  bool quick = false;
  Flags flags("verify [--quick] [-m FILE] [FLAGS]",
              "Runs every kernel of a device against the plain reference, and then a small built-in model.\n"
              "With a model, also compares its logits with the CPU's.");
  flags.add_switch("--quick", "Small sizes only", quick);
  std::vector<const Format*> chosen(formats().begin(), formats().end());
  bool checks_others = true;
  flags.add("--formats LIST", "Only the products of these, such as Q4_K,IQ2_XS; none: only the other kernels",
            [&](const std::string& list) {
              chosen.clear();
              checks_others = is_one_of(list, "none");
              if (checks_others) return;
              for (const std::string& name : items_of(list)) {
                if (chosen.emplace_back(find_format(name)) == nullptr)
                  throw Error("'{}' is not a format that ochre runs; docs/formats.md lists them", name);
              }
              if (chosen.empty()) throw Error("name a format, or none");
            });
  add_source_flags(flags, source);
  add_engine_flags(flags, options);
  flags.parse(arguments);
  std::optional<gguf::File> file;
  if (source.is_named()) file = source.open();

  Verifier verifier(options);
  print("{}\n\n| {:<7} | {:<12} | {:<26} | {:>8} | {:>7} | {:<6} |\n", printable(verifier.device()), "step", "subject",
        "case", "error", "limit", "result");
  print("|{:-<9}|{:-<14}|{:-<28}|{:-<9}:|{:-<8}:|{:-<8}|\n", "", "", "", "", "", "");
  int total = 0;
  int failed = 0;
  const auto report = [&](const Check& check) {
    ++total;
    failed += !check.passed();
    print("| {:<7} | {:<12} | {:<26} | {:>8.2g} | {:>7.2g} | {:<6} |\n", check.step, printable(check.subject),
          printable(check.fault.empty() ? check.rows : check.fault), check.error, check.tolerance,
          check.passed() ? "ok" : "WRONG");
  };
  verifier.check_formats(chosen, quick, report);
  if (checks_others) verifier.check_others(quick, report);
  if (file) verifier.check_model(*file, report);
  print("\n{} passed, {} failed\n", total - failed, failed);
  if (failed > 0) {
    throw Error("{} of {} checks failed; try --route portable or --device cpu, and report this output", failed, total);
  }
}

}  // namespace ochre::cli
