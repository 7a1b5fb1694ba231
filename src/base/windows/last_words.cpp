#include "base/last_words.h"

namespace ochre {

LastWords::LastWords(const std::string& /*text*/) {}

LastWords::~LastWords() = default;

}  // namespace ochre
