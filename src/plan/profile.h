#pragma once

#include <map>
#include <string>

#include "plan/steps.h"

namespace ochre {

// Seconds, by `kind_of` the steps that took them.
using Profile = std::map<std::string, double>;

// Steps of one kind do the same work in different layers: "gate 4096 -> 12288+12288 Q1_0", "attend".
std::string kind_of(const Step& step);

}  // namespace ochre
