// `ochre list` and `ochre rm`.
#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/output.h"
#include "hub/inventory.h"

namespace ochre::cli {
namespace {

std::string_view owner_name(hub::Owner owner) {
  return owner == hub::Owner::ochre ? "ochre" : owner == hub::Owner::ollama ? "Ollama" : "other";
}

void print_json(const std::vector<hub::Stored>& items) {
  Json listed = Json::array();
  for (const hub::Stored& item : items) {
    listed.push_back({{"name", item.names[0]},
                      {"bytes", item.bytes},
                      {"owner", owner_name(item.owner)},
                      {"path", or_null(item.path.string())},
                      {"remark", or_null(item.remark)}});
  }
  print("{}\n", Json{{"version", 1}, {"models", listed}}.dump(2, ' ', true, Json::error_handler_t::replace));
}

void print_table(const std::vector<hub::Stored>& items) {
  if (items.empty()) return log("no model is on this machine; `ochre pull NAME` downloads one");
  size_t width = 0;
  for (const hub::Stored& item : items) width = std::max(width, printable(item.names[0]).size());
  print("{:<{}}  {:>11}  OWNER\n", "NAME", width, "SIZE");
  for (const hub::Stored& item : items) {
    print("{:<{}}  {:>11}  {}{}\n", printable(item.names[0]), width, byte_count(item.bytes), owner_name(item.owner),
          item.remark.empty() ? "" : std::format(" ({})", printable(item.remark)));
  }
}

}  // namespace

void list_command(Arguments arguments) {
  bool as_json = false, names_alone = false;
  Flags flags("list [FLAGS]", "Lists the models in ochre's store, the Hugging Face cache and Ollama's store.");
  flags.section("Output");
  flags.add_switch("--json", "One JSON object", as_json);
  flags.add_switch("--names", "The names alone, one on each line", names_alone);
  flags.exclude("--json", "--names");
  flags.parse(arguments);

  const std::vector<hub::Stored> items = hub::list_stored();
  if (as_json) return print_json(items);
  if (!names_alone) return print_table(items);
  for (const hub::Stored& item : items) print("{}\n", printable(item.names[0]));
}

void rm_command(Arguments arguments) {
  Flags flags("rm MODEL... [FLAGS]",
              "Deletes what ochre downloaded under each name, and never another program's files.\n"
              "OWNER/NAME with no :QUANT stands for all of that repository.");
  const std::vector<std::string> names = flags.parse_with_words(arguments);
  if (names.empty()) throw Error("no model is named; the usage is `ochre rm MODEL...`, and `ochre list` has the names");
  for (const std::string& name : names) {
    print("{}: removed, which frees {}\n", printable(name), byte_count(hub::remove_stored(name)));
  }
}

}  // namespace ochre::cli
