#pragma once

#include "base/error.h"

namespace ochre {

// A grammar that compiled cannot be followed any further. The fault is its author's.
class DeadEnd : public Error {
 public:
  using Error::Error;
};

}  // namespace ochre
