#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "plan/backend.h"
#include "plan/host_experts.h"

namespace ochre::cpu {

// The instruction sets that this program has kernels for and this processor runs, fastest first.
std::vector<std::string> targets();

// `target` is one of `targets()`, or empty for the fastest.
std::unique_ptr<Backend> make_backend(const Plan& plan, const Capacity& capacity, ThreadPool& pool,
                                      std::string_view target = {});

// For a plan's experts that are `on_host`.
MakeHostExperts host_experts(std::string_view target = {});
uint64_t host_expert_bytes(const Plan& plan);

// The bytes a second that the pool's threads read from 1 GiB of memory.
double measure_bandwidth(ThreadPool& pool);

}  // namespace ochre::cpu
