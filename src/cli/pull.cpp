#include "base/error.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "cli/output.h"

namespace ochre::cli {

void pull_command(Arguments arguments) {
  ModelSource source;
  Flags flags("pull MODEL [FLAGS]",
              "Downloads a model or its update, converts it if it is safetensors, and prints its path.");
  flags.section("Model");
  flags.add("--source MODEL", "NAME[:TAG] from Ollama, or OWNER/NAME[:QUANT] from Hugging Face",
            [&](const std::string& text) { source.name_remote(text); });
  flags.add_text("-hf -hfr --hf-repo REPO[:QUANT]", "A Hugging Face repository", source.hub.repository, "HF_REPO");
  flags.exclude("--source", "-hf");
  add_hub_flags(flags, source.hub);
  flags.parse(arguments, {"--source"});
  if (!source.is_named()) throw Error("no model is named; give NAME[:TAG] or OWNER/NAME[:QUANT]");
  print("{}\n", source.locate(hub::Asking::always).path.string());
}

}  // namespace ochre::cli
