#pragma once

#include <exception>
#include <functional>
#include <initializer_list>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ochre::cli {

using Arguments = std::span<const std::string>;

struct FlagSummary {
  std::vector<std::string> spellings;
  std::string value_name;  // empty for a switch
  std::string help;
};

// Thrown by --help, in place of running the command.
struct Help : std::exception {
  std::string usage;
  std::string text;
  std::vector<FlagSummary> flags;
};

// One command's flags, in llama.cpp's grammar: a flag is a whole word with one dash or two (-n beside -ngl, which
// general parsers cannot tell from a bundle), `_` equals `-`, and a value is the next word, whatever it looks like.
//
// A `spec` lists the spellings, then a name for the value: "-c --ctx-size N". A name in brackets is for a mode, such as
// on or auto, which is on if it is left out. A `variable` is read, with the prefix LLAMA_ARG_, if the flag is not
// given. An Error from a setter is reported with the flag's name.
class Flags {
 public:
  using Setter = std::function<void(const std::string&)>;

  // `usage` is what follows "ochre" in the help's first line. Adds --help, --version and --log-disable.
  Flags(std::string usage, std::string purpose);
  Flags(const Flags&) = delete;
  Flags& operator=(const Flags&) = delete;

  // Starts a section of the help.
  void section(std::string title) { section_ = std::move(title); }
  void add(std::string_view spec, std::string help, Setter set, std::string variable = {});
  void add_text(std::string_view spec, std::string help, std::string& into, std::string variable = {});
  void add_integer(std::string_view spec, std::string help, int& into, int least, std::string variable = {});
  // Spellings after a "/" turn the switch off: "-e --escape / --no-escape", or just "/ --no-bos".
  void add_switch(std::string_view spec, std::string help, std::function<void(bool)> set, std::string variable = {});
  void add_switch(std::string_view spec, std::string help, bool& into, std::string variable = {});
  // A switch that prints and then ends the program.
  void add_query(std::string_view spec, std::string help, const std::function<std::string()>& answer);
  // At most one of the two may be given, and giving it hides the other's variable.
  void exclude(std::string_view first, std::string_view second);

  // For a library, which may neither end its host nor heed its environment: drops the queries and the variables.
  void confine();

  // Words that are not flags are, in order, the values of the flags named in `operands`.
  void parse(Arguments arguments, std::initializer_list<std::string_view> operands = {});
  // Returns those words instead. All that follow `--` are such words.
  std::vector<std::string> parse_with_words(Arguments arguments);
  // For a setter: a line about its flag, which is logged at the end of parsing, so that --log-disable holds it back.
  void note(std::string_view text);
  // For a command line that has been parsed before.
  void silence_notes() { logs_notes_ = false; }
  // Gives a flag a value from elsewhere, which `origin` names in errors.
  void set(std::string_view name, const std::string& value, std::string_view origin);
  // On the command line or through its variable.
  bool given(std::string_view name) const { return flags_[find(name)].given; }
  // The last that it was given.
  const std::string& value(std::string_view name) const { return flags_[find(name)].value; }

 private:
  struct Flag {
    std::vector<std::string> names;
    std::vector<std::string> negations;
    std::string value_name;  // empty for a switch
    std::string help;
    std::string variable;
    std::string section;
    Setter set;
    std::vector<size_t> rivals;
    bool is_query = false;
    bool given = false;
    std::string value;
  };

  size_t find(std::string_view name) const;
  void apply(Flag& flag, const std::string& value, std::string_view origin);
  void read(Arguments arguments, const Setter& take_word);
  void read_variables();
  const Flag* given_rival(const Flag& flag) const;
  Help help() const;

  std::string usage_;
  std::string purpose_;
  std::string section_ = "General";
  std::vector<Flag> flags_;
  std::string origin_;  // of the value that is being set
  std::vector<std::string> notes_;
  bool logs_notes_ = true;
};

// These throw an Error that says what was expected.
int to_integer(std::string_view text, int least, int most = std::numeric_limits<int>::max());
double to_real(std::string_view text, double least = -1e9, double most = 1e9);
bool to_switch(std::string_view text);
// `choices` are separated by spaces, and match in any letter case. Returns the one that matched.
std::string to_choice(std::string_view text, std::string_view choices);

std::vector<std::string> split(std::string_view text, char separator);
bool is_one_of(std::string_view text, std::string_view choices);

}  // namespace ochre::cli
