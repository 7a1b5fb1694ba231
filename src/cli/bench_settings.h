#pragma once

#include <string>
#include <vector>

#include "cli/flags.h"
#include "cli/model_flags.h"
#include "tools/bench.h"

namespace ochre::cli {

// What `ochre bench` was asked for. Every model runs every test, with every engine and every prompt piece.
struct BenchSettings {
  std::vector<ModelSource> models;
  std::vector<EngineOptions> engines;  // each with room for the longest test
  std::vector<int> prompt_pieces;
  std::vector<BenchTest> tests;
  BenchOptions options;
  int delay_seconds = 0;
  bool progress = false;
  bool profiles = false;
  std::string format = "md";
  std::string error_format;          // empty: no report on stderr
  std::vector<std::string> columns;  // the record's fields for the settings that were given
};

BenchSettings parse_bench_settings(Arguments arguments);

}  // namespace ochre::cli
