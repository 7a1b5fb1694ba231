#include "backends/gpu/double/lanes.h"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <span>
#include <vector>

namespace ochre::test {
namespace {

constexpr int most_threads = 1024;
constexpr size_t stack_bytes = 64 << 10;
constexpr size_t most_shared_bytes = 64 << 10;

// Saves the System V callee-saved registers on this stack, and resumes another.
__attribute__((naked, noinline, sysv_abi)) void switch_stack(void** /*save*/, void* /*resume*/) {
  asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
      "mov %rsp, (%rdi); mov %rsi, %rsp;"
      "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
}

enum class State : uint8_t { ready, meeting, barrier, done };

struct Fiber {
  void* stack_pointer;
  State state;
  const void* site;
  int lanes;
};

struct Machine {
  std::unique_ptr<std::byte[]> stacks{new std::byte[most_threads * stack_bytes]};
  Fiber fibers[most_threads];
  Offer offers[most_threads];
  Offer agreed[most_threads];
  std::vector<Offer> shared;
  size_t shared_bytes = 0;
  void* scheduler = nullptr;
  const Kernel* kernel = nullptr;
  const void* arguments = nullptr;
  int group = 0;
  int thread = 0;
  std::string fault;
  std::mt19937 random{1};
};

Machine machine;

void pause(State state, const void* site) {
  Fiber& fiber = machine.fibers[machine.thread];
  fiber.state = state;
  fiber.site = site;
  switch_stack(&fiber.stack_pointer, machine.scheduler);
}

__attribute__((sysv_abi)) void start_fiber() {
  machine.kernel->entry(machine.arguments);
  pause(State::done, nullptr);
}

void reset_fiber(int thread) {
  // Staggered, or every stack would compete for the same sets of the cache.
  std::byte* top = &machine.stacks[thread * stack_bytes] + stack_bytes - thread % 64 * 192;
  auto* frame = reinterpret_cast<void**>(top) - 8;
  ASAN_UNPOISON_MEMORY_REGION(top - 1024, 1024);
  std::fill_n(frame, 8, nullptr);
  frame[6] = reinterpret_cast<void*>(start_fiber);
  machine.fibers[thread] = {static_cast<void*>(frame), State::ready, nullptr, 0};
}

// Frees the lanes of every complete meeting. False if there was none.
bool hold_meetings(int first, int end) {
  bool held = false;
  for (int lane = first; lane < end; lane += 32) {
    const Fiber leader = machine.fibers[lane];
    if (leader.state != State::meeting || lane % leader.lanes != 0 || lane + leader.lanes > end) continue;
    const std::span<Fiber> run(&machine.fibers[lane], leader.lanes);
    if (!std::ranges::all_of(
            run, [&](const Fiber& one) { return one.state == State::meeting && one.site == leader.site; })) {
      continue;
    }
    std::copy_n(&machine.offers[lane], leader.lanes, &machine.agreed[lane]);
    for (Fiber& fiber : run) fiber.state = State::ready;
    held = true;
  }
  return held;
}

void run_wave(int first, int end) {
  const bool backwards = machine.random() % 2 == 0;
  do {
    for (int i = first; i < end; ++i) {
      machine.thread = backwards ? first + end - 1 - i : i;
      const Fiber& fiber = machine.fibers[machine.thread];
      if (fiber.state == State::ready) switch_stack(&machine.scheduler, fiber.stack_pointer);
    }
  } while (hold_meetings(first, end));
}

// A kernel that has lost a barrier may never finish.
constexpr int most_barriers = 20000;

void run_group(int threads, int wave_size) {
  std::memset(machine.shared.data(), 0xFF, machine.shared_bytes);
  for (int thread = 0; thread < threads; ++thread) reset_fiber(thread);
  std::vector<int> waves((threads + wave_size - 1) / wave_size);
  std::iota(waves.begin(), waves.end(), 0);
  const std::span<Fiber> fibers(machine.fibers, threads);
  for (int barriers = 0; machine.fault.empty(); ++barriers) {
    if (barriers == most_barriers) machine.fault = "a workgroup does not finish";
    std::ranges::shuffle(waves, machine.random);
    for (const int wave : waves) run_wave(wave * wave_size, std::min(threads, (wave + 1) * wave_size));
    const Fiber first = fibers.front();
    for (Fiber& fiber : fibers) {
      if (fiber.state == State::meeting) machine.fault = "lanes of one wave diverged at an exchange";
      if (machine.fault.empty() && (fiber.state != first.state || fiber.site != first.site))
        machine.fault = "a barrier diverged";
      fiber.state = State::ready;
    }
    if (first.state == State::done) return;
  }
}

}  // namespace

std::string_view broken_part;

std::string run_kernel(const Kernel& kernel, int groups, int threads, const void* arguments) {
  const char* broken = std::getenv("HIP_DOUBLE_BREAK");
  broken_part = broken != nullptr ? broken : "";
  machine.kernel = &kernel;
  machine.arguments = arguments;
  machine.fault.clear();
  machine.shared = std::vector<Offer>(1);
  machine.shared_bytes = 0;
  std::vector<int> order(groups);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, machine.random);
  for (const int group : order) {
    machine.group = group;
    run_group(threads, kernel.wave_size);
  }
  if (!machine.fault.empty()) ASAN_UNPOISON_MEMORY_REGION(machine.stacks.get(), most_threads * stack_bytes);
  return machine.fault;
}

int lane_thread() {
  return machine.thread;
}

int lane_group() {
  return machine.group;
}

void* lane_shared(size_t bytes) {
  if (machine.shared_bytes == 0) {
    machine.shared = std::vector<Offer>((bytes + sizeof(Offer) - 1) / sizeof(Offer));
    machine.shared_bytes = bytes;
    std::memset(machine.shared.data(), 0xFF, bytes);
  }
  if (bytes != machine.shared_bytes || bytes > most_shared_bytes) std::abort();
  return machine.shared.data();
}

void lane_barrier(const void* site) {
  pause(State::barrier, site);
}

const Offer* lane_meeting(int lanes, const void* site, const void* offer, size_t bytes) {
  const int thread = machine.thread;
  std::memcpy(&machine.offers[thread], offer, bytes);
  machine.fibers[thread].lanes = lanes;
  pause(State::meeting, site);
  return &machine.agreed[thread / lanes * lanes];
}

}  // namespace ochre::test
