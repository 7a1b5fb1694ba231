#pragma once

#include <cstdint>
#include <string>

namespace ochre {

enum class Verdict : uint8_t {
  ok,
  warning,
  unsafe,    // a runtime may take the card, but work on it goes wrong
  withheld,  // the card is kept from this process, most likely on purpose
  failed,
};

// The result of one check of one card.
struct Finding {
  Verdict verdict;
  std::string detail;
  std::string cure = {};
  std::string command = {};  // that carries out the cure, if one does

  bool stops() const { return verdict > Verdict::warning; }
  std::string describe() const {
    return detail + (cure.empty() ? "" : "; " + cure) + (command.empty() ? "" : ": `" + command + "`");
  }
};

}  // namespace ochre
