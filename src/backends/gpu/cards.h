#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "backends/gpu/backend.h"
#include "system/finding.h"
#include "system/gpus.h"

namespace ochre::gpu {

// What `Card::findings` are of, in order.
constexpr std::array card_checks = {"driver", "device nodes", "access", "variables", "runtime library", "code object"};

// A GPU on the bus or in a runtime's list. What nothing tells is empty or zero.
struct Card {
  Vendor vendor;
  std::string pci_address;
  std::string description;
  std::string target;  // the hardware's, whatever an override makes the runtime say
  uint64_t memory_bytes = 0;
  std::string memory_advice;  // for an APU: which limit binds, and how to raise it
  int compute_units = 0;
  std::optional<bool> integrated;
  std::optional<Gpu> gpu;         // if a runtime lists it
  std::optional<Gpu> vulkan;      // the engine fills this in
  std::vector<Finding> findings;  // they end with the one that makes it unusable, if one does

  bool is_usable() const { return gpu && findings.back().verdict < Verdict::withheld; }
  bool is_withheld() const { return findings.back().verdict == Verdict::withheld; }
  // "the AMD GPU at 0000:03:00.0 is unusable: ", the cause and the cure.
  std::string problem() const;
  // What is amiss without keeping a runtime from the card.
  std::vector<std::string> warnings() const;
};

// First those that a runtime lists, in the order of `survey`. Runs nothing on any of them.
std::vector<Card> cards();

// For a machine with no card: why the library in OCHRE_HIP_LIBRARY lists none. Empty if that is not set.
std::string named_library_fault();

// "HIP 7.2", from the number that the runtime gives.
std::string version_text(Vendor vendor, int version);
// "HIP" or "CUDA".
const char* runtime_name(Vendor vendor);

}  // namespace ochre::gpu
