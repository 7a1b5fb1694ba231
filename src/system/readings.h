#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace ochre::system {

struct Temperature {
  std::string_view place;
  std::optional<double> celsius;
  std::optional<double> critical;  // where the card starts to protect itself
};

enum class Activity : uint8_t {
  awake,
  resting,  // idle, and left unread so that it can fall asleep
  asleep,
};

// What a card's sensors say. One that is missing, or was not read, is empty.
struct Readings {
  Activity activity = Activity::awake;
  std::optional<double> load_percent;  // the firmware's guess, which may be 100 on an idle card
  std::optional<uint64_t> used_bytes;
  std::optional<uint64_t> total_bytes;
  std::optional<uint64_t> host_used_bytes;  // of the host's memory that the card may map (GTT)
  std::optional<uint64_t> host_total_bytes;
  Temperature edge{"edge"};
  Temperature junction{"junction"};
  Temperature memory{"memory"};
  std::optional<double> watts;
  std::optional<double> limit_watts;
  std::optional<double> core_mhz;
  std::optional<double> memory_mhz;
  // What holds the clocks down: any of "power", "current", "temperature" and "other".
  std::optional<std::vector<std::string_view>> throttling;

  std::array<Temperature, 3> temperatures() const { return {edge, junction, memory}; }
};

// A vendor's bits for one cause of throttling.
struct ThrottleBits {
  std::string_view cause;
  uint64_t mask;
};

inline std::vector<std::string_view> throttle_causes(uint64_t status, std::initializer_list<ThrottleBits> table) {
  std::vector<std::string_view> causes;
  for (const auto& [cause, mask] : table) {
    if ((status & mask) != 0) causes.push_back(cause);
  }
  return causes;
}

}  // namespace ochre::system
