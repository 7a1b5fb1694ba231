#include "tools/tune.h"

#include "cli/commands.h"
#include "cli/model_flags.h"
#include "cli/output.h"

namespace ochre::cli {

void tune_command(Arguments arguments) {
  ModelSource source;
  EngineOptions options;
  int repetitions = 15;
  Flags flags(
      "tune -m FILE [FLAGS]",
      "Measures launch geometries for a model's products on this GPU, and stores the fastest for later runs.\n"
      "No geometry changes a bit of any result. It also times Vulkan, and makes the faster back end the default.");
  flags.add_integer("-r --repetitions N", "Timed steps for each candidate (15)", repetitions, 1);
  add_source_flags(flags, source);
  add_engine_flags(flags, options);
  flags.parse(arguments);

  bool is_first = true;
  const Tuning tuning = tune(source.open(), options, repetitions, [&](const TunedShape& tuned) {
    if (std::exchange(is_first, false)) {
      print("| layout | rows | columns | dot rounds | tile threads | tile from rows |\n|---|--:|--:|--:|--:|--:|\n");
    }
    const auto change = [&](int gpu::ProductGeometry::* field) {
      const int before = tuned.before.*field;
      const int after = tuned.after.*field;
      return before == after ? std::to_string(after) : std::format("{} (was {})", after, before);
    };
    print("| {} | {} | {} | {} | {} | {} |\n", layout_name(tuned.shape.layout), tuned.shape.rows, tuned.shape.columns,
          change(&gpu::ProductGeometry::dot_rounds), change(&gpu::ProductGeometry::tile_threads),
          change(&gpu::ProductGeometry::least_tile_slots));
  });
  print("\n");
  for (const TunedTime& time : tuning.times) {
    print("a step of {:>2} rows: {:.3f} ms before, {:.3f} ms after\n", time.rows, 1e3 * time.before, 1e3 * time.after);
  }
  print("stored in {}\n", tuning.path.string());
  if (!tuning.race) return;
  const Race& race = *tuning.race;
  print("\na step of 1 row: {:.3f} ms on {}, {:.3f} ms on {}\n", 1e3 * race.own_seconds, race.own.name,
        1e3 * race.vulkan_seconds, race.vulkan.name);
  print("{} is now this card's default, stored in {}\n", race.winner().name, race.path.string());
}

}  // namespace ochre::cli
