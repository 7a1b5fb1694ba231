#pragma once

#include <memory>

#include "base/thread_pool.h"
#include "plan/backend.h"

namespace ochre {

// The definition of every step: decoded weights, unrounded activations, and plain loops.
std::unique_ptr<Backend> make_reference_backend(const Plan& plan, const Capacity& capacity, ThreadPool& pool);

}  // namespace ochre
