#pragma once

#include <cstddef>
#include <mutex>
#include <string_view>

// Bounds the memory of all requests together. A request is refused before allocation fails, because the destructor of a
// JSON value allocates, and std::bad_alloc there would terminate the process.
namespace ochre::server {

// Sets up the allocator, and an emergency reserve that is freed when an allocation first fails. For a program's start.
void prepare_for_allocation_failure();
// Returns whether `bytes` can be allocated with a margin to spare, and with the emergency reserve restored.
bool can_allocate(size_t bytes);

// One reservation may take 3/4 of the capacity. The last 1/8 is kept for small ones, so large ones cannot block them.
class MemoryBudget {
 public:
  // `purpose` names the memory in error messages, and must outlive the budget.
  MemoryBudget(std::string_view purpose, size_t capacity_bytes) : purpose_(purpose), capacity_bytes_(capacity_bytes) {}

 private:
  friend class MemoryReservation;

  void acquire(size_t held_bytes, size_t requested_bytes);
  void release(size_t bytes);

  std::string_view purpose_;
  size_t capacity_bytes_;
  std::mutex mutex_;
  size_t reserved_bytes_ = 0;
};

// One request's part of a budget. Declare it before the data that it accounts for, so that it is released last.
class MemoryReservation {
 public:
  // Without a budget, or with a null one, it is unlimited.
  MemoryReservation() = default;
  explicit MemoryReservation(MemoryBudget* budget) : budget_(budget) {}
  MemoryReservation(const MemoryReservation&) = delete;
  MemoryReservation& operator=(const MemoryReservation&) = delete;
  ~MemoryReservation() { release(); }

  // Throws a Refusal and keeps the old size if `bytes` does not fit: 400 if it never could, and otherwise 503.
  void resize(size_t bytes);
  void grow(size_t added_bytes) { resize(used_bytes_ + added_bytes); }
  void release() { shrink(used_bytes_ = 0); }

 private:
  void shrink(size_t bytes);

  MemoryBudget* budget_ = nullptr;
  size_t used_bytes_ = 0;
  size_t held_bytes_ = 0;  // `used_bytes_`, rounded up
  size_t peak_bytes_ = 0;  // since free memory was last returned to the system
};

}  // namespace ochre::server
