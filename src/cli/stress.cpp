#include "tools/stress.h"

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "cli/output.h"
#include "cli/sensor_text.h"
#include "engine/device_choice.h"

namespace ochre::cli {
namespace {

void print_row(const std::array<std::string, 9>& cells) {
  print("{:>6} {:>8} {:>7} {:>8} {:>8} {:>8} {:>7} {:>8}  {}\n", cells[0], cells[1], cells[2], cells[3], cells[4],
        cells[5], cells[6], cells[7], cells[8]);
}

void print_progress(const StressProgress& progress) {
  const system::Readings& now = progress.readings;
  const std::optional<double> rate = progress.operations_per_second;
  print_row({amount_text(progress.seconds, "s"), std::to_string(progress.patterns),
             rate ? std::format("{:.1f}", *rate / 1e12) : "-", amount_text(now.edge.celsius, "C"),
             amount_text(now.junction.celsius, "C"), amount_text(now.memory.celsius, "C"), amount_text(now.watts, "W"),
             amount_text(now.core_mhz, "MHz"), throttling_text(now)});
}

void print_summary(const StressResult& result) {
  std::string throttled = result.throttled_seconds ? "" : "unknown";
  for (const auto& [cause, seconds] : result.throttled_seconds.value_or(std::map<std::string_view, double>()))
    throttled += std::format("{}{} for {:.1f} s", throttled.empty() ? "" : ", ", cause, seconds);
  const auto& hottest = result.hottest;
  print("\nhottest: {}; most power: {}; throttling: {}\n",
        hottest ? std::format("{} {}", hottest->place, amount_text(hottest->celsius, "C")) : "unknown",
        amount_text(result.most_watts, "W"), throttled.empty() ? "none" : throttled);
  if (result.evicted_bytes > 0) {
    print("warning: the driver moved {} to the host, so less of the card was tested; lower --memory\n",
          bytes_text(result.evicted_bytes));
  }
}

gpu::Gpu choose_one_gpu(const std::string& device) {
  if (is_one_of(device, "cpu none reference")) throw Error("--device: only a GPU can be stressed; see `ochre devices`");
  const std::vector<gpu::Gpu> gpus = choose_gpus(device);
  if (gpus.empty()) throw Error("no GPU was found; see `ochre doctor`");
  if (gpus.size() > 1) throw Error("--device: name one GPU; to load several, run one `ochre stress` for each");
  if (gpus[0].is_vulkan())
    throw Error("{}: the stress test needs HIP or CUDA; name the card's device there, as `ochre devices` lists it",
                gpus[0].name);
  return gpus[0];
}

}  // namespace

void stress_command(Arguments arguments) {
  std::string device;
  StressOptions options;
  Flags flags("stress [FLAGS]",
              "Fills a GPU's memory with checked patterns, and runs checked matrix products on it, for a set time.\n"
              "Fails on any wrong value, and stops at a temperature limit.");
  flags.add_text("-dev --device NAME", "A name such as ROCm0, an index or a PCI address (the best card)", device);
  flags.add("-s --seconds N", "How long to run (60)",
            [&](const std::string& text) { options.seconds = to_real(text, 0, 1e7); });
  flags.add("--memory PERCENT", "Share of the free memory to test (80)", [&](std::string_view text) {
    options.memory_share = to_real(text.substr(0, text.size() - text.ends_with('%')), 1, 99) / 100;
  });
  flags.add("--max-temp C", "Stop when any sensor reaches this (5 below its critical value, or else 95)",
            [&](const std::string& text) { options.most_celsius = to_real(text, 1, 120); });
  flags.add("--size N", "Rows and columns of the matrices, a multiple of 256 (4096)", [&](const std::string& text) {
    options.matrix_size = to_integer(text, 256, 16384);
    if (options.matrix_size % 256 != 0) throw Error("expected a multiple of 256, but got '{}'", text);
  });
  add_route_flag(flags, options.route);
  flags.parse(arguments);

  const gpu::Gpu gpu = choose_one_gpu(device);
  print("{} ({}), target {}, at {}\n", gpu.name, printable(gpu.description), printable(gpu.target), gpu.pci_address);
  const Interruption interruption;
  bool is_first = true;
  const auto report = [&](const StressProgress& progress) {
    if (std::exchange(is_first, false)) {
      print("testing {} of memory and products of {} x {}, for {:g} s\n\n", byte_count(progress.memory_bytes),
            options.matrix_size, options.matrix_size, options.seconds);
      print_row({"time", "patterns", "TFLOPS", "edge", "junction", "mem temp", "power", "clock", "throttling"});
    }
    print_progress(progress);
  };
  const StressResult result = stress(gpu, options, {report, [&] { return interruption.requested(); }});
  print_summary(result);

  const StressProgress& done = result.progress;
  switch (result.end) {
    case StressEnd::passed:
      return print("passed: {} patterns on {}, and {} products, in {:.0f} s with no wrong value\n", done.patterns,
                   byte_count(done.memory_bytes), done.products, done.seconds);
    case StressEnd::wrong:
      throw Error(
          "{} failed after {:.0f} s: {}; undo any overclock or undervolt, check its cooling, and run `ochre verify`",
          gpu.name, done.seconds, result.cause);
    case StressEnd::too_hot:
      throw Error("stopped after {:.0f} s with no wrong value, since {}; check the cooling, or change --max-temp",
                  done.seconds, result.cause);
    case StressEnd::interrupted:
      throw Error("interrupted after {:.0f} s with no wrong value", done.seconds);
  }
}

}  // namespace ochre::cli
