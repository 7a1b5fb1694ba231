#pragma once

// Runs a kernel on the host, with a fiber for each thread. It is hostile on purpose: workgroups and waves run in a
// seeded random order, a wave runs on until it meets a barrier, and shared memory starts as NaN.
#include <cstddef>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)
namespace ochre::test {

struct Kernel {
  void (*entry)(const void* arguments);
  size_t argument_bytes;
  int wave_size;
  int most_threads;
};

// Returns what went wrong, or nothing.
std::string run_kernel(const Kernel& kernel, int groups, int threads, const void* arguments);

// Whether HIP_DOUBLE_BREAK names this part: "matrix", "dot", or a barrier as "FILE:LINE". Tests use it to show that a
// fault is noticed.
extern std::string_view broken_part;
inline bool is_broken(std::string_view part) {
  return broken_part == part;
}

// For the running kernel.
int lane_thread();
int lane_group();
void* lane_shared(size_t bytes);
void lane_barrier(const void* site);

// Waits for the aligned run of `lanes` threads that this one is in, and returns what each of them offered. That stays
// valid until this thread's next meeting. All of them must come from the same `site`.
struct alignas(64) Offer {
  std::byte bytes[64];
};
const Offer* lane_meeting(int lanes, const void* site, const void* offer, size_t bytes);

}  // namespace ochre::test
#pragma GCC visibility pop
