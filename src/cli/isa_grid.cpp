#include "tools/isa_grid.h"

#include <nlohmann/json.hpp>

#include <string>

#include "cli/commands.h"
#include "cli/output.h"

namespace ochre::cli {
namespace {

using Json = nlohmann::ordered_json;

Json to_json(const Routes& routes) {
  Json steps;
  for (size_t step = 0; step < isa_steps.size(); ++step) steps[isa_steps[step].key] = routes[step];
  return steps;
}

Json to_json(const IsaGrid& grid, bool routes_only) {
  Json report = {{"version", 1}, {"compiler", grid.compiler}};
  if (!routes_only) report["instructions"] = grid.instructions;
  for (const IsaTarget& target : grid.targets) {
    Json& entry = report["targets"][target.name];
    if (!routes_only) entry["instructions"] = target.instructions ? Json(*target.instructions) : Json();
    entry["routes"] = target.routes ? to_json(*target.routes) : Json();
  }
  return report;
}

}  // namespace

void isa_grid_command(Arguments arguments) {
  std::string format = "md";
  bool routes_only = false;
  Flags flags("isa-grid [FLAGS]", "Prints each GPU target's instructions, and the ones that each step runs on there.");
  flags.section("Output");
  flags.add("-o --output FORMAT", "md or json (md)",
            [&](const std::string& text) { format = to_choice(text, "md json"); });
  flags.add_switch("--routes", "Print only the routes", routes_only);
  flags.parse(arguments);

  const IsaGrid grid = isa_grid();
  if (format == "json") {
    print("{}\n", to_json(grid, routes_only).dump(2));
  } else if (routes_only) {
    write_output(route_table(grid));
  } else {
    print("## Instructions\n\nWhat {} encodes for each target.\n\n{}\n## Routes\n\n{}", grid.compiler,
          instruction_table(grid), route_table(grid));
  }
}

}  // namespace ochre::cli
