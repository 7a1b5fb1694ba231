#include "hub/convert.h"

#include <string>

#include "base/error.h"
#include "cli/commands.h"

namespace ochre::cli {

void convert_command(Arguments arguments) {
  std::string folder, output, type = "q8_0";
  Flags flags("convert FOLDER OUTPUT [FLAGS]", "Writes a GGUF from a Hugging Face folder of safetensors.");
  flags.section("Conversion");
  flags.add_text("--folder FOLDER", "Holds the weights, config.json and the tokenizer", folder);
  flags.add_text("--outfile OUTPUT", "The GGUF to write", output);
  flags.add_text("--type --outtype TYPE", "The format of the matrices (q8_0)", type);
  flags.parse(arguments, {"--folder", "--outfile"});
  if (folder.empty() || output.empty()) throw Error("a path is missing; the usage is `ochre convert FOLDER OUTPUT`");
  hub::convert(folder, output, type);
}

}  // namespace ochre::cli
