#pragma once

#include <set>
#include <string>
#include <vector>

namespace ochre::cli {

// Checks each LLAMA_ARG_* variable that is set and is not among `handled_names`, which lack that prefix. One that
// another command reads is ignored, as in llama.cpp. One that cannot change a result gets a note, and these are
// returned. Any other is an Error. No value is printed, since it may be a key.
std::vector<std::string> check_unhandled_variables(const std::set<std::string>& handled_names);

}  // namespace ochre::cli
