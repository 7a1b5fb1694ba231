#include "cli/flags.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "cli/output.h"
#include "cli/variables.h"
#include "cli/version.h"

namespace ochre::cli {
namespace {

bool contains(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

bool equal_in_any_case(std::string_view left, std::string_view right) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::equal(left, right, {}, lower, lower);
}

// Or a list of them, as llama-bench takes.
bool is_mode(std::string_view text) {
  return std::ranges::all_of(split(text, ','), [](const std::string& word) {
    return is_one_of(word, "on enabled true 1 off disabled false 0 auto -1");
  });
}

template <class Number>
Number to_number(std::string_view text, Number least, Number most, std::string_view kind) {
  Number value{};
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (fault != std::errc() || end != text.data() + text.size() || !(value >= least && value <= most)) {
    throw Error("expected {} from {} to {}", kind, least, most);
  }
  return value;
}

}  // namespace

Flags::Flags(std::string usage, std::string purpose) : usage_(std::move(usage)), purpose_(std::move(purpose)) {
  add_switch("-h --help --usage", "Print this help", [this](bool) { throw help(); });
  flags_.back().is_query = true;
  add_query("--version", "Print the version", describe_version);
  add_switch("--log-disable", "Write nothing but errors to stderr", [](bool quiet) { set_logging(!quiet); });
}

void Flags::add(std::string_view spec, std::string help, Setter set, std::string variable) {
  Flag flag{.help = std::move(help), .variable = std::move(variable), .section = section_, .set = std::move(set)};
  bool negated = false;
  for (std::string& word : split(spec, ' ')) {
    if (word == "/") {
      negated = true;
    } else if (word.starts_with('-')) {
      (negated ? flag.negations : flag.names).push_back(std::move(word));
    } else {
      flag.value_name = std::move(word);
    }
  }
  flags_.push_back(std::move(flag));
}

void Flags::add_text(std::string_view spec, std::string help, std::string& into, std::string variable) {
  add(spec, std::move(help), [&into](const std::string& text) { into = text; }, std::move(variable));
}

void Flags::add_integer(std::string_view spec, std::string help, int& into, int least, std::string variable) {
  const auto set = [&into, least](const std::string& text) { into = to_integer(text, least); };
  add(spec, std::move(help), set, std::move(variable));
}

void Flags::add_switch(std::string_view spec, std::string help, std::function<void(bool)> set, std::string variable) {
  const auto set_from_text = [set = std::move(set)](const std::string& text) { set(to_switch(text)); };
  add(spec, std::move(help), set_from_text, std::move(variable));
}

void Flags::add_switch(std::string_view spec, std::string help, bool& into, std::string variable) {
  add_switch(spec, std::move(help), [&into](bool on) { into = on; }, std::move(variable));
}

void Flags::add_query(std::string_view spec, std::string help, const std::function<std::string()>& answer) {
  add_switch(spec, std::move(help), [answer](bool) {
    write_output(answer());
    std::exit(0);
  });
  flags_.back().is_query = true;
}

void Flags::confine() {
  for (Flag& flag : flags_) {
    flag.variable.clear();
    if (flag.is_query) flag.names.clear();
  }
}

void Flags::exclude(std::string_view first, std::string_view second) {
  flags_[find(first)].rivals.push_back(find(second));
  flags_[find(second)].rivals.push_back(find(first));
}

size_t Flags::find(std::string_view name) const {
  for (size_t index = 0; index < flags_.size(); ++index) {
    if (contains(flags_[index].names, name) || contains(flags_[index].negations, name)) return index;
  }
  if (name.find('=') != std::string_view::npos) throw Error("{}: put a space between a flag and its value", name);
  throw Error("{}: unknown flag; see `ochre {} --help`", name, split(usage_, ' ')[0]);
}

const Flags::Flag* Flags::given_rival(const Flag& flag) const {
  const auto rival = std::ranges::find_if(flag.rivals, [&](size_t index) { return flags_[index].given; });
  return rival == flag.rivals.end() ? nullptr : &flags_[*rival];
}

void Flags::apply(Flag& flag, const std::string& value, std::string_view origin) {
  if (const Flag* rival = given_rival(flag)) {
    throw Error("{}: cannot be used with {}; give one of them", origin, rival->names[0]);
  }
  origin_ = origin;
  try {
    flag.set(value);
  } catch (const Error& error) {
    throw Error("{}: {}", origin, error.what());
  }
  flag.given = true;
  flag.value = value;
}

void Flags::set(std::string_view name, const std::string& value, std::string_view origin) {
  apply(flags_[find(name)], value, origin);
}

void Flags::note(std::string_view text) {
  std::string line = std::format("{}: {}", printable(origin_), text);
  if (!contains(notes_, line)) notes_.push_back(std::move(line));
}

void Flags::parse(Arguments arguments, std::initializer_list<std::string_view> operands) {
  const auto* operand = operands.begin();
  read(arguments, [&](const std::string& word) {
    if (operand == operands.end() || given(*operand)) {
      throw Error("{}: unexpected argument; the usage is `ochre {}`", word, usage_);
    }
    set(*operand++, word, word);
  });
}

std::vector<std::string> Flags::parse_with_words(Arguments arguments) {
  std::vector<std::string> words;
  read(arguments, [&](const std::string& word) { words.push_back(word); });
  return words;
}

void Flags::read(Arguments arguments, const Setter& take_word) {
  bool flags_have_ended = false;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (*word == "--" && !std::exchange(flags_have_ended, true)) continue;
    if (flags_have_ended || !word->starts_with('-')) {
      take_word(*word);
      continue;
    }
    std::string name = *word;
    std::ranges::replace(name, '_', '-');
    Flag& flag = flags_[find(name)];
    if (flag.value_name.empty()) {
      apply(flag, contains(flag.names, name) ? "on" : "off", name);
    } else if (flag.value_name.starts_with('[') && (word + 1 == arguments.end() || !is_mode(word[1]))) {
      apply(flag, "on", name);
    } else {
      if (++word == arguments.end()) throw Error("{}: needs a value, {}", name, flag.value_name);
      constexpr size_t longest_quoted = 60;
      apply(flag, *word, word->size() <= longest_quoted ? name + " " + *word : name);
    }
  }
  read_variables();
  if (logs_notes_) std::ranges::for_each(notes_, log_line);
}

void Flags::read_variables() {
  std::set<std::string> handled_names;
  for (Flag& flag : flags_) {
    if (flag.variable.empty()) continue;
    handled_names.insert(flag.variable);
    if (flag.value_name.empty()) handled_names.insert("NO_" + flag.variable);
    if (flag.given || given_rival(flag) != nullptr) continue;
    const std::string variable = "LLAMA_ARG_" + flag.variable;
    const std::string negation = "LLAMA_ARG_NO_" + flag.variable;
    if (flag.value_name.empty() && std::getenv(negation.c_str()) != nullptr) {
      apply(flag, "off", negation);
    } else if (const char* value = std::getenv(variable.c_str()); value != nullptr && *value != '\0') {
      apply(flag, value, variable + "=" + value);
    }
  }
  if (!handled_names.empty()) std::ranges::move(check_unhandled_variables(handled_names), std::back_inserter(notes_));
}

Help Flags::help() const {
  constexpr size_t column = 36;
  Help help;
  help.usage = usage_;
  std::string& text = help.text = std::format("Usage: ochre {}\n\n{}\n", usage_, purpose_);
  std::string_view section;
  for (const Flag& flag : flags_) {
    if (flag.section != section) text += std::format("\n{}:\n", flag.section);
    section = flag.section;
    std::vector<std::string> spellings = flag.names;
    spellings.insert(spellings.end(), flag.negations.begin(), flag.negations.end());
    help.flags.push_back({spellings, flag.value_name, flag.help});
    std::string line = " ";
    for (const std::string& name : spellings) line += " " + name;
    if (!flag.value_name.empty()) line += " " + flag.value_name;
    line += line.size() < column ? std::string(column - line.size(), ' ') : "\n" + std::string(column, ' ');
    text += line + flag.help + (flag.variable.empty() ? "" : " [LLAMA_ARG_" + flag.variable + "]") + "\n";
  }
  return help;
}

int to_integer(std::string_view text, int least, int most) {
  return to_number(text, least, most, "a whole number");
}

double to_real(std::string_view text, double least, double most) {
  return to_number(text, least, most, "a number");
}

bool to_switch(std::string_view text) {
  if (is_one_of(text, "on enabled true 1")) return true;
  if (is_one_of(text, "off disabled false 0")) return false;
  throw Error("expected on or off");
}

std::string to_choice(std::string_view text, std::string_view choices) {
  for (std::string& choice : split(choices, ' ')) {
    if (equal_in_any_case(text, choice)) return std::move(choice);
  }
  throw Error("expected one of: {}", choices);
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char letter : text) {
    if (letter == separator) {
      parts.emplace_back();
    } else {
      parts.back() += letter;
    }
  }
  return parts;
}

bool is_one_of(std::string_view text, std::string_view choices) {
  return std::ranges::any_of(split(choices, ' '), [&](const auto& choice) { return equal_in_any_case(text, choice); });
}

}  // namespace ochre::cli
