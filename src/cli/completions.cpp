// Scripts for each shell's completion, written from the tables that parse the command line.
#include <algorithm>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/output.h"

namespace ochre::cli {
namespace {

constexpr std::string_view shells = "bash zsh fish powershell";

// What a word may be. A script gets the name.
constexpr std::string_view files = "files", folders = "folders", models = "models", models_or_files = "both",
                           shell_names = "shells", unknown = "none";

struct Option {
  std::string spelling;
  std::string help;
  std::string_view value;  // empty for a switch
};

struct Table {
  const Command& command;
  std::string_view operand;
  std::vector<Option> options;
};

std::string_view kind_of_value(const FlagSummary& flag) {
  const std::string& name = flag.value_name;
  if (name.empty() || name.starts_with('[')) return {};
  if (name == "FOLDER") return folders;
  if (name == "MODEL") return models_or_files;
  return is_one_of(name, "FILE PATH OUTPUT") || flag.spellings[0] == "-m" ? files : unknown;
}

std::string_view kind_of_operand(std::string_view usage) {
  const auto has = [&](std::string_view word) { return usage.find(word) != std::string_view::npos; };
  if (has("SHELL")) return shell_names;
  if (has("MODEL")) return usage.starts_with("rm ") || usage.starts_with("pull ") ? models : models_or_files;
  return files;
}

std::vector<Table> read_tables() {
  const std::vector<std::string> ask = {"--help"};
  std::vector<Table> tables;
  for (const Command& command : all_commands()) {
    try {
      command.run(ask);
    } catch (const Help& help) {
      tables.push_back({command, kind_of_operand(help.usage)});
      for (const FlagSummary& flag : help.flags) {
        for (const std::string& spelling : flag.spellings) {
          tables.back().options.push_back({spelling, flag.help, kind_of_value(flag)});
        }
      }
    }
  }
  return tables;
}

// Between single quotes. `escapes` pairs each special character with what stands for it.
std::string in_quotes(std::string_view text, std::initializer_list<std::pair<char, std::string_view>> escapes) {
  std::string result = "'";
  for (const char letter : text) {
    const auto* escape = std::ranges::find(escapes, letter, &std::pair<char, std::string_view>::first);
    result += escape == escapes.end() ? std::string_view(&letter, 1) : escape->second;
  }
  return result + "'";
}

std::string spellings(const Table& table, bool (*keeps)(std::string_view value)) {
  std::string text;
  for (const Option& option : table.options) {
    if (keeps(option.value))
      text += std::format(" {}{}", option.spelling, keeps("") ? "" : "=" + std::string(option.value));
  }
  return text + ' ';
}

// For the two Bourne shells: sets `flags`, `values` as " SPELLING=KIND ...", and `kind`.
std::string bourne_cases(const std::vector<Table>& tables) {
  std::string text;
  for (const Table& table : tables) {
    text += std::format("    {})\n      kind={}\n      flags='{}'\n      values='{}'\n      ;;\n", table.command.name,
                        table.operand, spellings(table, [](std::string_view) { return true; }),
                        spellings(table, [](std::string_view value) { return !value.empty(); }));
  }
  return text;
}

// Bash cuts words at a colon, which models' names hold, so the script cuts the line itself.
std::string bash_script(const std::vector<Table>& tables) {
  std::string names;
  for (const Table& table : tables) names += std::format("{} ", table.command.name);
  return std::format(R"sh(# shellcheck shell=bash
_ochre() {{
  local line=${{COMP_LINE:0:COMP_POINT}} words word previous kind=none flags values name choices=()
  read -ra words <<<"$line"
  [[ $line == *' ' ]] && words+=('')
  word=${{words[-1]}} previous=${{words[-2]}}
  case ${{words[1]}} in
{}  esac
  if ((${{#words[@]}} == 2)); then
    kind=none
    read -ra choices <<<'{}--help --version --list-devices'
  elif [[ $values == *" $previous="* ]]; then
    kind=${{values#*" $previous="}} kind=${{kind%% *}}
  elif [[ $word == -* ]]; then
    kind=none
    read -ra choices <<<"$flags"
  fi
  [[ $kind == shells ]] && choices=({})
  [[ $kind == models || $kind == both ]] && mapfile -t choices < <("${{words[0]}}" list --names 2>/dev/null)
  COMPREPLY=()
  for name in "${{choices[@]}}"; do
    [[ $name == "$word"* ]] || continue
    [[ $word == *:* && $COMP_WORDBREAKS == *:* ]] && name=${{name#"${{word%:*}}":}}
    printf -v name %q "$name"
    COMPREPLY+=("$name")
  done
  case $kind in
    files | both) compopt -o default ;;
    folders) compopt -o dirnames ;;
  esac
}}
complete -F _ochre ochre
)sh",
                     bourne_cases(tables), names, shells);
}

std::string zsh_script(const std::vector<Table>& tables) {
  std::string commands;
  for (const Table& table : tables) {
    commands += std::format(
        "      {}\n", in_quotes(std::format("{}:{}", table.command.name, table.command.purpose), {{'\'', R"('\'')"}}));
  }
  return std::format(R"sh(#compdef ochre
_ochre() {{
  local previous=$words[CURRENT-1] kind=none flags values
  if ((CURRENT == 2)); then
    local -a verbs=(
{}    )
    _describe command verbs
    compadd -- --help --version --list-devices
    return
  fi
  case $words[2] in
{}  esac
  if [[ $values == *" $previous="* ]]; then
    kind=${{${{values#*" $previous="}}%% *}}
  elif [[ $PREFIX == -* ]]; then
    compadd -- ${{=flags}}
    return
  fi
  [[ $kind == shells ]] && compadd -- {}
  [[ $kind == (models|both) ]] && compadd -- ${{(f)"$($words[1] list --names 2>/dev/null)"}}
  [[ $kind == (files|both) ]] && _files
  [[ $kind == folders ]] && _files -/
  return 0
}}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _ochre "$@"; else compdef _ochre ochre; fi
)sh",
                     commands, bourne_cases(tables), shells);
}

std::string fish_choices(std::string_view kind) {
  const std::string names = " -a '(ochre list --names 2>/dev/null)'";
  if (kind == shell_names) return std::format(" -f -a '{}'", shells);
  if (kind == folders) return " -f -a '(__fish_complete_directories)'";
  if (kind == models) return " -f" + names;
  return kind == models_or_files ? " -F" + names : kind == files ? " -F" : " -f";
}

std::string fish_script(const std::vector<Table>& tables) {
  const auto literal = [](std::string_view text) { return in_quotes(text, {{'\'', "\\'"}, {'\\', "\\\\"}}); };
  std::string text =
      "function __ochre_is\n    set -l words (commandline -opc)\n    test \"$words[2]\" = \"$argv[1]\"\nend\n"
      "complete -c ochre -n __ochre_is -f -l help -l version -l list-devices\n";
  for (const Table& table : tables) {
    const std::string start = std::format("complete -c ochre -n '__ochre_is {}'", table.command.name);
    text += std::format("complete -c ochre -n __ochre_is -f -a {} -d {}\n{}{}\n", table.command.name,
                        literal(table.command.purpose), start, fish_choices(table.operand));
    for (const Option& option : table.options) {
      const bool is_long = option.spelling.starts_with("--");
      text += std::format("{} -{} {}{} -d {}\n", start, is_long ? 'l' : 'o', option.spelling.substr(is_long ? 2 : 1),
                          option.value.empty() ? "" : " -r" + fish_choices(option.value), literal(option.help));
    }
  }
  return text;
}

// With no result, PowerShell offers files. Its tables ignore letter case, which flags do not, so these are lists.
std::string powershell_script(const std::vector<Table>& tables) {
  const auto literal = [](std::string_view text) { return in_quotes(text, {{'\'', "''"}}); };
  std::string commands, cases;
  for (const Table& table : tables) {
    commands += std::format("            , @('{}', {})\n", table.command.name, literal(table.command.purpose));
    cases += std::format("        '{}' {{\n            $kind = '{}'\n            $flags = @(\n", table.command.name,
                         table.operand);
    for (const Option& option : table.options) {
      cases +=
          std::format("                , @('{}', {}, '{}')\n", option.spelling, literal(option.help), option.value);
    }
    cases += "            )\n        }\n";
  }
  return std::format(R"ps(Register-ArgumentCompleter -Native -CommandName ochre, ochre.exe -ScriptBlock {{
    param($word, $line, $cursor)
    $before = @($line.CommandElements | Where-Object {{ $_.Extent.EndOffset -lt $cursor }} | ForEach-Object {{ "$_" }})
    $kind = 'none'
    $flags = @()
    switch ($before[1]) {{
{}    }}
    $choices = @()
    foreach ($flag in $flags) {{ if ($flag[0] -ceq $before[-1] -and $flag[2]) {{ $kind = $flag[2]; $flags = @() }} }}
    if ($before.Count -eq 1) {{
        $choices = @(
{}            foreach ($name in '--help', '--version', '--list-devices') {{ , @($name, $name) }}
        )
    }} elseif ($word.StartsWith('-')) {{
        $choices = $flags
    }} elseif ($kind -eq 'shells') {{
        $choices = @(foreach ($name in -split '{}') {{ , @($name, $name) }})
    }} elseif ($kind -in 'models', 'both') {{
        $choices = @(foreach ($name in @(& $before[0] list --names) -cmatch '^[\w./:-]+$') {{ , @($name, $name) }})
    }}
    foreach ($choice in $choices) {{
        if ($choice[0].StartsWith($word, 'Ordinal')) {{
            [System.Management.Automation.CompletionResult]::new($choice[0], $choice[0], 'ParameterValue', $choice[1])
        }}
    }}
}}
)ps",
                     cases, commands, shells);
}

}  // namespace

void completions_command(Arguments arguments) {
  std::string shell;
  Flags flags("completions SHELL", "Prints the script that completes ochre's commands, flags and models in a shell.");
  flags.add("--shell NAME", "bash, zsh, fish or powershell",
            [&](const std::string& text) { shell = to_choice(text, shells); });
  flags.parse(arguments, {"--shell"});
  if (shell.empty()) throw Error("no shell is named; give one of: {}", shells);
  const auto write = shell == "bash"   ? bash_script
                     : shell == "zsh"  ? zsh_script
                     : shell == "fish" ? fish_script
                                       : powershell_script;
  write_output(write(read_tables()));
}

}  // namespace ochre::cli
