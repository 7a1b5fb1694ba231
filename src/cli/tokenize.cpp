#include <string>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/input.h"
#include "cli/model_flags.h"
#include "cli/output.h"
#include "text/tokenizer.h"

namespace ochre::cli {

void tokenize_command(Arguments arguments) {
  ModelSource source;
  std::string text, path;
  bool from_stdin = false, escapes = true, ids = false, show_count = false;
  EncodeOptions options;

  Flags flags("tokenize -m FILE (-p TEXT | -f FILE | --stdin) [FLAGS]",
              "Prints the tokens of a text, byte for byte. A GGUF with only a vocabulary is enough.");
  add_source_flags(flags, source);
  flags.section("Text");
  flags.add_text("-p --prompt TEXT", "The text", text);
  flags.add_text("-f --file FILE", "A file with the text", path);
  flags.add_switch("--stdin", "Read the text from standard input", from_stdin);
  flags.exclude("-p", "-f");
  flags.exclude("-p", "--stdin");
  flags.exclude("-f", "--stdin");
  flags.add_switch("-e --escape / --no-escape", R"(Expand \n, \r, \t, \', \", \\ and \xHH (only in -p))", escapes);
  flags.add_switch("/ --no-bos", "Add no start or end token", options.add_special);
  flags.add_switch("/ --no-parse-special", "The text of a control token stays text", options.parse_special);
  flags.section("Output");
  flags.add_switch("--ids", "Only the numbers, as [1, 2, 3]", ids);
  flags.add_switch("--show-count", "Also the number of tokens", show_count);
  flags.parse(arguments);
  if (!flags.given("-p") && !flags.given("-f") && !from_stdin) {
    throw Error("no text is named; give -p TEXT, -f FILE or --stdin");
  }

  const Tokenizer tokenizer(source.open().metadata);
  if (from_stdin) text = read_standard_input();
  if (flags.given("-f")) text = read_file(path);
  if (!flags.given("-p") && !flags.given("-e")) escapes = false;
  warn_of_windows_bytes(text);
  const std::vector<Token> tokens = tokenizer.encode(escapes ? expand_escapes(text) : text, options);

  std::string listing;
  for (const Token token : tokens) {
    listing += ids ? std::format("{}{}", listing.empty() ? "" : ", ", token)
                   : std::format("{:6} -> '{}'\n", token, tokenizer.piece(token, true));
  }
  write_output(ids ? "[" + listing + "]\n" : for_display(listing));
  if (show_count) print("Total number of tokens: {}\n", tokens.size());
}

}  // namespace ochre::cli
