#include "tools/synth.h"

#include <string>

#include "base/error.h"
#include "base/output_check.h"
#include "cli/commands.h"
#include "gguf/header.h"

namespace ochre::cli {

void synth_command(Arguments arguments) {
  constexpr int most_layers = 1024;
  std::string name, type, output;
  SynthOptions options;
  int seed = 1;
  Flags flags("synth SHAPE TYPE OUTPUT [FLAGS]", "Writes a model of a published shape with random weights.");
  flags.section("Model");
  flags.add("--shape SHAPE", synth_shapes(), [&](const std::string& text) { name = to_choice(text, synth_shapes()); });
  flags.add("--type TYPE", synth_types(), [&](const std::string& text) { type = to_choice(text, synth_types()); });
  flags.add_text("--outfile OUTPUT", "The GGUF to write", output);
  flags.add("--layers N", "Layers (the shape's)",
            [&](const std::string& text) { options.layers = to_integer(text, 1, most_layers); });
  flags.add_switch("--mtp", "Add the MTP layer (Qwen3.5 and Qwen3-Next shapes)", options.mtp);
  flags.add_switch("--tiny", "Shrink it to a few megabytes that use every feature of the architecture", options.tiny);
  flags.add_integer("-s --seed N", "Seed of the weights (1)", seed, 0);
  flags.parse(arguments, {"--shape", "--type", "--outfile"});
  if (name.empty() || type.empty() || output.empty()) {
    throw Error("a word is missing; the usage is `ochre synth SHAPE TYPE OUTPUT`");
  }
  ModelShape shape = published_shape(name, type, options);
  shape.seed = seed;
  // Equal metadata means an earlier result of the same shape and type. It is final just before the file is opened.
  shape.edit = [&, edit = shape.edit](gguf::Metadata& metadata) {
    if (edit) edit(metadata);
    metadata.values["general.description"] =
        gguf::Value::text(std::format("Random {} weights in the shape of {}", type, name));
    const auto has_same_metadata = [&](const Path& path) {
      return gguf::read_header_summary(path).metadata.values == metadata.values;
    };
    check_output(output, {.is_replaceable = has_same_metadata,
                          .refusal_reason = "is not a synthetic model of this shape and type"});
  };
  write_random_model(output, shape);
}

}  // namespace ochre::cli
