#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/gpu/backend.h"

namespace ochre::gpu {

// Kernels compiled for one target and route, and embedded in the program.
struct CodeObject {
  struct Place {
    size_t offset;
    size_t bytes;
  };

  std::string_view target;
  Route route;
  std::string_view module;
  std::string_view compressed;    // one Zstandard frame, which has this module for every target and route
  Place place;                    // in what it expands to
  std::string_view compiled_for;  // the target, or its twin

  // ELF, or PTX text.
  std::string image() const;
};

// Chips with one instruction set get the same code from the compiler, but for a number in the ELF header and a name in
// the metadata. This changes those two, for a target that cmake/gpu_targets.cmake calls a twin.
void relabel(std::string& image, std::string_view from, std::string_view to);

// The build writes this function.
std::span<const CodeObject> code_objects();

// The built target whose code runs on a chip, or nothing.
std::string_view find_code_target(std::string_view chip, Route route);
// Whose matrix instructions a target's code uses: "nvidia", "rdna4", "rdna3", "cdna", or "plain" for none.
std::string_view family_of(std::string_view target, Route route);
std::string describe_missing_code(std::string_view chip, Route route);
// What to give OCHRE_TARGETS for a chip. Empty if nothing would run on it.
std::string buildable_target(std::string_view chip);
// As `find_code_target`, but throws an Error that names the chip if there is none.
std::string_view code_target_for(std::string_view chip, Route route);

}  // namespace ochre::gpu
