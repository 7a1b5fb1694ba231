#pragma once

#include <span>
#include <string_view>

#include "cli/flags.h"

// Each takes the words after its name, prints its result, and throws an Error if it cannot.
namespace ochre::cli {

struct Command {
  std::string_view name;
  void (*run)(Arguments);
  std::string_view purpose;
};

// ochre's own, and then llama.cpp's programs.
std::span<const Command> all_commands();

void run_command(Arguments arguments);
void serve_command(Arguments arguments);
void devices_command(Arguments arguments);
void doctor_command(Arguments arguments);
void fit_command(Arguments arguments);
void monitor_command(Arguments arguments);
void stress_command(Arguments arguments);
void bench_command(Arguments arguments);
void sweep_bench_command(Arguments arguments);
void batched_bench_command(Arguments arguments);
void bench_card_command(Arguments arguments);
void perplexity_command(Arguments arguments);
void verify_command(Arguments arguments);
void tune_command(Arguments arguments);
void tokenize_command(Arguments arguments);
void inspect_command(Arguments arguments);
void isa_grid_command(Arguments arguments);
void pull_command(Arguments arguments);
void list_command(Arguments arguments);
void rm_command(Arguments arguments);
void completions_command(Arguments arguments);
void convert_command(Arguments arguments);
void quantize_command(Arguments arguments);
void synth_command(Arguments arguments);
void graft_mtp_command(Arguments arguments);

void llama_cli_command(Arguments arguments);
void llama_completion_command(Arguments arguments);
void llama_run_command(Arguments arguments);
void llama_speculative_command(Arguments arguments);

}  // namespace ochre::cli
