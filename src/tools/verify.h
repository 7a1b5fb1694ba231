#pragma once

#include <string>

#include "engine/engine.h"
#include "plan/checks.h"
#include "weights/format.h"

namespace ochre {

// The device that `options` choose, with no check of first use and no other route to fall back on.
class Verifier {
 public:
  explicit Verifier(const EngineOptions& options);

  // "ROCm0 (Radeon RX 7900 XTX), target gfx1100, native route"
  std::string device() const;

  // The kernels that depend on a format, against the reference. On an experimental route, that route's own.
  void check_formats(std::span<const Format* const> chosen, bool quick, const Checks::Report& report);
  // Every other kernel, and then a built-in model from end to end.
  void check_others(bool quick, const Checks::Report& report);
  void check_kernels(bool quick, const Checks::Report& report) {
    check_formats(formats(), quick, report);
    check_others(quick, report);
  }
  // A real model's logits against the CPU's.
  void check_model(const gguf::File& file, const Checks::Report& report) const;

 private:
  Checks make_checks(ThreadPool& pool, bool quick, const Checks::Report& report);

  EngineOptions options_;
  std::optional<gpu::Gpu> gpu_;
};

}  // namespace ochre
