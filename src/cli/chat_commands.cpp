#include "cli/chat_commands.h"

#include <algorithm>
#include <regex>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/program.h"
#include "cli/flags.h"
#include "cli/input.h"
#include "hub/settings.h"

namespace ochre::cli {
namespace {

constexpr size_t max_glob_file_count = 100;
constexpr size_t max_glob_length = 1000;  // std::regex recurses on the length of its pattern

struct ChatCommandSpec {
  std::string_view names, argument_name, help;
  ChatAction action;
};

constexpr ChatCommandSpec chat_command_specs[] = {
    {"/help /?", "", "List these commands", ChatAction::show_help},
    {"/exit /bye /quit", "", "Leave, as Ctrl-D does", ChatAction::exit},
    {"/clear", "", "Forget the messages and the added files, and keep the system prompt", ChatAction::clear},
    {"/regen", "", "Generate the last answer again", ChatAction::regenerate},
    {"/read", "FILE", "Add a text file to the next message", ChatAction::read_file},
    {"/glob", "PATTERN", "Add the text files that match, such as src/**/*.h", ChatAction::read_glob},
};
constexpr std::string_view media_commands = "/image /audio /video";

// Empty for a message, such as "/usr/bin is what?" or Qwen3's switch "/think".
std::string get_command_name(const std::string& line) {
  const std::string name = hub::lower_case(line.substr(0, line.find_first_of(" \t\r\n")));
  const bool is_command = name.starts_with('/') &&
                          name.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) == std::string::npos &&
                          hub::trimmed(line).find('\n') == std::string::npos && name != "/think";
  return is_command ? name : "";
}

const ChatCommandSpec* find_command_spec(const std::string& name) {
  const auto* spec = std::ranges::find_if(
      chat_command_specs, [&](const ChatCommandSpec& candidate) { return is_one_of(name, candidate.names); });
  return spec == std::end(chat_command_specs) ? nullptr : spec;
}

std::regex translate_glob(std::string_view pattern) {
  constexpr std::pair<std::string_view, std::string_view> translations[] = {
      {"**/", "(.*/)?"}, {"**", ".*"}, {"*", "[^/]*"}, {"?", "[^/]"}, {"[!", "[^"}};
  std::string expression;
  while (!pattern.empty()) {
    const auto* translation =
        std::ranges::find_if(translations, [&](const auto& entry) { return pattern.starts_with(entry.first); });
    if (translation != std::end(translations)) {
      expression += translation->second;
      pattern.remove_prefix(translation->first.size());
      continue;
    }
    if (std::string_view(R"(\.+(){}|^$)").find(pattern[0]) != std::string_view::npos) expression += '\\';
    expression += pattern[0];
    pattern.remove_prefix(1);
  }
  try {
    return std::regex(expression);
  } catch (const std::regex_error&) {
    throw Error("/glob: the pattern has an invalid [...] class");
  }
}

std::vector<Path> expand_glob(const std::string& pattern) {
  const size_t root_length = pattern.rfind('/', pattern.find_first_of("[*?")) + 1;
  const Path root = pattern.substr(0, root_length), search_root = root.empty() ? "." : root;
  const std::string relative_pattern = pattern.substr(root_length);
  if (relative_pattern.size() > max_glob_length)
    throw Error("/glob: the pattern is over {} bytes long", max_glob_length);
  if (!is_directory(search_root)) throw Error("{}: is not a directory", search_root.string());
  const std::regex expression = translate_glob(relative_pattern);
  const bool is_recursive = relative_pattern.find("**") != std::string::npos;
  std::vector<Path> paths;
  std::filesystem::recursive_directory_iterator entry(search_root,
                                                      std::filesystem::directory_options::skip_permission_denied);
  for (; entry != end(entry); ++entry) {
    if (!is_recursive && entry.depth() >= std::ranges::count(relative_pattern, '/')) entry.disable_recursion_pending();
    const Path relative_path = entry->path().lexically_relative(search_root);
    if (std::regex_match(relative_path.generic_string(), expression) && entry->is_regular_file())
      paths.push_back(root / relative_path);
    if (paths.size() > max_glob_file_count)
      throw Error("{}: matches over {} files; use a narrower pattern", pattern, max_glob_file_count);
  }
  if (paths.empty()) throw Error("{}: matches no file", pattern);
  std::ranges::sort(paths);
  return paths;
}

}  // namespace

ChatCommand parse_chat_command(const std::string& line) {
  const std::string name = get_command_name(line);
  if (name.empty()) return {ChatAction::send_message, line};
  const ChatCommandSpec* spec = find_command_spec(name);
  if (is_one_of(name, media_commands)) throw Error("{}: not supported: ochre reads only text", name);
  if (spec == nullptr) throw Error("{}: unknown command; type /help, or start the line with a space to send it", name);
  const std::string argument = hub::trimmed(line.substr(name.size()));
  if (argument.empty() && !spec->argument_name.empty()) throw Error("{}: needs a {}", name, spec->argument_name);
  if (!argument.empty() && spec->argument_name.empty())
    throw Error("{}: takes no argument; start the line with a space to send it", name);
  return {spec->action, argument};
}

bool is_known_chat_command(const std::string& line) {
  const std::string name = get_command_name(line);
  return find_command_spec(name) != nullptr || is_one_of(name, media_commands);
}

std::string format_chat_help() {
  std::string text;
  for (const ChatCommandSpec& spec : chat_command_specs)
    text += std::format("  {:<28}{}\n", std::format("{} {}", spec.names, spec.argument_name), spec.help);
  return text +
         "Ctrl-C stops an answer. A line that ends in \\ continues, and one that starts with a space is no command.\n";
}

std::string read_attachments(const ChatCommand& command) {
  const std::string name = command.argument.starts_with("~/")
                               ? (home_folder() / command.argument.substr(2)).generic_string()
                               : command.argument;
  const std::vector<Path> paths = command.action == ChatAction::read_glob ? expand_glob(name) : std::vector<Path>{name};
  std::string text;
  for (const Path& path : paths) {
    const std::string content = read_clean_text(path);
    if (content.find('\0') != std::string::npos)
      throw Error("{}: has a NUL byte, so it is not a text file", path.string());
    text += std::format("--- File: {} ---\n{}\n", path.generic_string(), content);
  }
  for (const Path& path : paths) log("{}: added to the next message", path.string());
  return text;
}

}  // namespace ochre::cli
