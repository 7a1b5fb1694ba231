#include "server/memory_budget.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

#include "base/log.h"
#include "base/memory_limit.h"
#include "base/program.h"
#include "server/exchange.h"

namespace ochre::server {
namespace {

constexpr size_t emergency_reserve_bytes = 8 << 20;
constexpr size_t allocation_margin_bytes = 16 << 20;
constexpr size_t reservation_granularity_bytes = 64 << 10;
constexpr size_t max_small_reservation_bytes = 4 << 20;
constexpr size_t trim_threshold_bytes = 16 << 20;

std::atomic<void*> emergency_reserve = nullptr;

void free_emergency_reserve() {
  void* const block = emergency_reserve.exchange(nullptr);
  if (block == nullptr) throw std::bad_alloc();
  std::free(block);
}

bool restore_emergency_reserve() {
  if (emergency_reserve != nullptr) return true;
  std::free(emergency_reserve.exchange(std::malloc(emergency_reserve_bytes)));
  return emergency_reserve != nullptr;
}

}  // namespace

void prepare_for_allocation_failure() {
  limit_allocator_arenas();
  restore_emergency_reserve();
  std::set_new_handler(free_emergency_reserve);
}

bool can_allocate(size_t bytes) {
  return restore_emergency_reserve() && bytes + allocation_margin_bytes <= get_allocatable_bytes();
}

void MemoryBudget::acquire(size_t held_bytes, size_t requested_bytes) {
  if (const size_t max_bytes = capacity_bytes_ / 4 * 3; requested_bytes > max_bytes) {
    throw Refusal(400, "",
                  std::format("the request needs more than the limit of {} of memory for {}; lower max_tokens, n or "
                              "top_logprobs, or send fewer inputs",
                              byte_count(max_bytes), purpose_));
  }
  const bool is_small = requested_bytes <= max_small_reservation_bytes;
  const std::scoped_lock lock(mutex_);
  const size_t total_bytes = reserved_bytes_ - held_bytes + requested_bytes;
  if (total_bytes > (is_small ? capacity_bytes_ : capacity_bytes_ / 8 * 7)) {
    throw Refusal(503, "",
                  std::format("the limit of {} of memory for the {} of all requests is reached; try again",
                              byte_count(capacity_bytes_), purpose_));
  }
  // Reserved bytes may not be allocated yet, and the other budget needs its half. A lone small request always runs.
  const bool is_exempt = is_small && total_bytes == requested_bytes;
  if (!can_allocate(2 * total_bytes + (is_small ? 0 : allocation_margin_bytes)) && !is_exempt) {
    throw Refusal(503, "", std::format("the server is out of memory for {}", purpose_));
  }
  reserved_bytes_ = total_bytes;
}

void MemoryBudget::release(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  reserved_bytes_ -= bytes;
}

void MemoryReservation::resize(size_t bytes) {
  const size_t rounded_bytes = (bytes / reservation_granularity_bytes + 1) * reservation_granularity_bytes;
  if (budget_ != nullptr && rounded_bytes > held_bytes_) {
    budget_->acquire(held_bytes_, rounded_bytes);
    held_bytes_ = rounded_bytes;
    peak_bytes_ = std::max(peak_bytes_, held_bytes_);
  }
  shrink(rounded_bytes);
  used_bytes_ = bytes;
}

void MemoryReservation::shrink(size_t bytes) {
  if (bytes >= held_bytes_) return;
  // Otherwise each thread's heap would stay at its own peak, and their sum would exceed the budget.
  if (peak_bytes_ - bytes >= trim_threshold_bytes) {
    release_free_memory();
    peak_bytes_ = bytes;
  }
  budget_->release(held_bytes_ - bytes);
  held_bytes_ = bytes;
}

}  // namespace ochre::server
