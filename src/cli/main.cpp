#include <algorithm>
#include <cstdio>
#include <exception>
#include <new>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/process.h"
#include "base/program.h"
#include "cli/commands.h"
#include "cli/job.h"
#include "cli/model_flags.h"
#include "cli/output.h"
#include "cli/version.h"
#include "engine/hosts/message.h"
#include "hub/settings.h"
#include "plan/backend.h"

namespace ochre::cli {
namespace {

constexpr Command commands[] = {
    {"run", run_command, "Chat with a model, or answer one prompt"},
    {"serve", serve_command, "Serve models over HTTP, with a chat page"},
    {"devices", devices_command, "List the GPUs, and say which would be chosen"},
    {"doctor", doctor_command, "Find out why a GPU cannot be used, and how to cure it"},
    {"fit", fit_command, "Say what a model needs, and whether it fits"},
    {"monitor", monitor_command, "Watch the GPUs and the processes that use them"},
    {"stress", stress_command, "Test a GPU's memory and arithmetic under load"},
    {"bench", bench_command, "Measure prefill and decoding speed"},
    {"sweep-bench", sweep_bench_command, "Measure and plot speed against depth"},
    {"batched-bench", batched_bench_command, "Measure and plot speed against the number of sequences"},
    {"bench-card", bench_card_command, "Write a card of speed, correctness and settings, to share or compare"},
    {"perplexity", perplexity_command, "Measure perplexity, or divergence from a base model"},
    {"verify", verify_command, "Check a device's kernels against the reference"},
    {"tune", tune_command, "Measure and store the fastest launch geometry for a model"},
    {"tokenize", tokenize_command, "Print the tokens of a text"},
    {"inspect", inspect_command, "Describe a GGUF file"},
    {"isa-grid", isa_grid_command, "Print each GPU target's instructions and routes"},
    {"pull", pull_command, "Download a model from Ollama or Hugging Face"},
    {"list", list_command, "List the models on this machine"},
    {"rm", rm_command, "Delete a model that ochre downloaded"},
    {"convert", convert_command, "Write a GGUF from a folder of safetensors"},
    {"quantize", quantize_command, "Write a copy of a model in another type"},
    {"synth", synth_command, "Write a model with random weights, for benchmarks"},
    {"graft-mtp", graft_mtp_command, "Copy one model's MTP layer onto another"},
    {"completions", completions_command, "Print a shell's completions"},

    {"llama-server", serve_command, "As llama.cpp's server"},
    {"llama-cli", llama_cli_command, "As llama.cpp's chat"},
    {"llama-completion", llama_completion_command, "As llama.cpp's completion of text"},
    {"llama-run", llama_run_command, "As llama.cpp's runner of named models"},
    {"llama-bench", bench_command, "As llama.cpp's benchmark"},
    {"llama-sweep-bench", sweep_bench_command, "As ik_llama.cpp's benchmark against depth"},
    {"llama-perplexity", perplexity_command, "As llama.cpp's measure of perplexity"},
    {"llama-quantize", quantize_command, "As llama.cpp's quantiser"},
    {"llama-speculative-simple", llama_speculative_command, "As llama.cpp's measure of speculation"},
};

// Under mpirun, any other runs on each host by itself.
constexpr std::string_view job_commands =
    "run serve bench llama-server llama-cli llama-completion llama-bench llama-speculative-simple";

const Command* find_command(std::string_view name) {
  const auto* command = std::ranges::find(commands, name, &Command::name);
  return command == std::end(commands) ? nullptr : command;
}

bool is_llama_program(std::string_view name) {
  return name.starts_with("llama-") && find_command(name) != nullptr;
}

std::string overview() {
  std::string text = "Usage: ochre COMMAND [FLAGS]\n\nRuns GGUF language models.\n\nCommands:\n";
  std::string programs = "\nllama.cpp's programs, as a command or as the name of a link to ochre:\n";
  for (const auto& [name, run, purpose] : commands) {
    if (is_llama_program(name)) {
      programs += std::format("  {}\n", name);
    } else {
      text += std::format("  {:<16}{}\n", name, purpose);
    }
  }
  return text + programs +
         "\nFlags:\n"
         "  --list-devices  Print the devices\n"
         "  --version       Print the version\n"
         "  --help          Print this help; after a command, its flags\n";
}

int dispatch(Arguments arguments) {
  if (arguments.empty()) {
    write_output(overview(), stderr);
    return 1;
  }
  std::string word = arguments[0];
  std::ranges::replace(word, '_', '-');
  if (const Command* command = find_command(word)) {
    if (is_one_of(command->name, job_commands)) join_job();
    try {
      command->run(arguments.subspan(1));
    } catch (const Help& help) {
      if (!follows_in_job()) write_output(help.text);
    }
    leave_job();
  } else if (is_one_of(word, "-h --help help")) {
    write_output(overview());
  } else if (is_one_of(word, "--version version")) {
    write_output(describe_version());
  } else if (word == "--list-devices") {
    write_output(device_list());
  } else {
    throw Error("{}: unknown command; see `ochre --help`", arguments[0]);
  }
  return 0;
}

void print_error(std::string_view text) {
  std::fputs(("error: " + place_in_job() + printable(text, "\n") + "\n").c_str(), stderr);
}

// A link with the name of one of llama.cpp's programs stands for that command.
std::vector<std::string> read_arguments(int count, char** words) {
  std::vector<std::string> arguments(words + 1, words + count);
  std::string program = hub::lower_case(Path(words[0]).filename().string());
  if (program.ends_with(".exe")) program.resize(program.size() - 4);
  if (is_llama_program(program)) arguments.insert(arguments.begin(), program);
  return arguments;
}

}  // namespace

std::span<const Command> all_commands() {
  return commands;
}

}  // namespace ochre::cli

int main(int count, char** words) {
  try {
    ochre::prepare_streams();
    ochre::survive_file_size_limit();
    return ochre::cli::dispatch(ochre::cli::read_arguments(count, words));
  } catch (const std::bad_alloc&) {
    ochre::cli::print_error("out of memory; use a smaller model, or a smaller context (-c)");
  } catch (const ochre::hosts::LinkError& error) {
    ochre::cli::print_error(error.what());
  } catch (const ochre::DeviceError& error) {
    ochre::cli::print_error(ochre::printable(error.what()) + "\n`ochre doctor` checks the card.");
  } catch (const std::exception& error) {
    ochre::cli::print_error(error.what());
  }
  ochre::cli::abort_job();
  return 1;
}
