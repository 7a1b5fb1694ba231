#include <string>

#include "base/error.h"
#include "cli/commands.h"
#include "hub/gguf_kind.h"
#include "tools/graft.h"

namespace ochre::cli {

void graft_mtp_command(Arguments arguments) {
  std::string target, donor, output, types;
  for (const Format* each : formats()) {
    if (each->is_writable() && each->type().fork.empty())
      types += std::format("{}{}", types.empty() ? "" : " ", each->name);
  }
  const Format* format = nullptr;
  Flags flags("graft-mtp TARGET DONOR OUTPUT [FLAGS]", "Writes a copy of a model with another model's MTP layer.");
  flags.section("Graft");
  flags.add_text("--target TARGET", "The GGUF that lacks the layer", target);
  flags.add_text("--donor DONOR", "A GGUF of the same family that has it", donor);
  flags.add_text("--outfile OUTPUT", "The GGUF to write", output);
  flags.add("--type TYPE", std::format("The layer's matrices: {} (the donor's)", types),
            [&](const std::string& text) { format = find_format(to_choice(text, types)); });
  flags.parse(arguments, {"--target", "--donor", "--outfile"});
  if (target.empty() || donor.empty() || output.empty()) {
    throw Error("a path is missing; the usage is `ochre graft-mtp TARGET DONOR OUTPUT`");
  }
  check_output(output, hub::make_gguf_policy(hub::GgufKind::model, {target, donor}));
  graft_mtp(target, donor, output, format);
}

}  // namespace ochre::cli
