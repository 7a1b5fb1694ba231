#pragma once

#include <nlohmann/json_fwd.hpp>

#include <span>

#include "engine/placement.h"
#include "gguf/reader.h"
#include "system/readings.h"

// The parts of a bench card that say where it was made. They hold no path, and nothing that a user has named.
namespace ochre::cli {

nlohmann::ordered_json describe_file(const gguf::File& file);
nlohmann::ordered_json describe_system();
nlohmann::ordered_json describe_variables();
nlohmann::ordered_json describe_device(const Stage& stage, const std::string& target);
// Means of clocks and power, and the highest temperatures.
nlohmann::ordered_json describe_sensors(std::span<const system::Readings> readings);

}  // namespace ochre::cli
