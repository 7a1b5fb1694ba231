#pragma once

#include <string>
#include <vector>

#include "cli/flags.h"
#include "tools/bench.h"
#include "tools/plot.h"

namespace ochre::cli {

// The table, the JSON lines and the plot of `sweep-bench` or `batched-bench`, in the columns of llama.cpp's programs.
class SweepReport {
 public:
  // Adds the flags of output.
  SweepReport(Flags& flags, bool is_batched);

  // Reads the overlays and tries the plot's place, so that neither fails after the measuring.
  void prepare();
  bool has_overlays() const { return !overlays_.empty(); }
  void add(const Engine& engine, const Round& round, const std::string& label);
  void finish() const;

 private:
  void read_saved(const Path& path);
  void extend(const std::string& label, const SpeedPoint& point, bool is_first);

  bool is_batched_;
  std::string format_ = "md";
  std::string plot_path_;
  std::vector<std::string> overlays_;
  std::vector<SpeedCurve> curves_;
  size_t saved_curves_ = 0;
};

}  // namespace ochre::cli
