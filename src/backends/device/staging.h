#pragma once

#include <map>

#include "plan/plan.h"

namespace ochre::gpu {

// Who quantises a buffer for the decode products that read it. The step that writes it does where it can, and several
// readers under one norm share the result. Each field is the readers' norm, or null if there is nothing to do.
struct Staging {
  const Norm* before = nullptr;  // the step's input needs a launch of its own
  const Norm* after = nullptr;   // the step stages its output
};

std::map<const Step*, Staging> plan_staging(const Plan& plan);

// What a step's products read, or no buffer.
struct ProductInput {
  BufferId buffer = no_buffer;
  const Norm* norm = nullptr;
};
ProductInput product_input(const Step& step);

}  // namespace ochre::gpu
