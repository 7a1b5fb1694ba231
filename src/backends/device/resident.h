#pragma once

#include <map>
#include <span>
#include <vector>

#include "backends/device/queue.h"
#include "base/thread_pool.h"
#include "plan/backend.h"

namespace ochre::gpu {

// What stays on the card for the life of a model: matrices, vectors, rotation tables, the cache and recurrent state. It
// takes as few allocations as the driver allows, since each is rounded up to 2 MiB.
class Resident {
 public:
  // Only works out the addresses.
  Resident(const Plan& plan, const Capacity& capacity);
  // Allocates, and fills through a bounded buffer.
  void load(Queue& stream, ThreadPool& pool);

  uint64_t weight_bytes() const { return weight_bytes_; }
  uint64_t cache_bytes() const { return bytes_ - weight_bytes_; }

  char* bands(const Matrix& matrix) const { return at<char>(matrix.get()); }
  // A matrix that no one allocation can hold lies in pieces, of `bands` each but for the last.
  struct Pieces {
    int bands = 0;
    const void* addresses = nullptr;  // a list, on the card
  };
  Pieces pieces(const Matrix& matrix) const;
  // Null for an empty vector.
  const float* floats(const std::vector<float>& vector) const { return vector.empty() ? nullptr : at<float>(&vector); }
  const float* factors(const Rotation& rotation) const { return at<float>(&rotation); }
  char* cache(const Attend& attend) const { return at<char>(&attend); }
  float* states(const DeltaNet& net) const { return at<float>(&net); }

 private:
  // Something to upload, in units that can be made independently.
  struct Content {
    uint64_t offset;
    int units;
    size_t unit_bytes;
    std::function<void(int unit, std::span<std::byte> into)> fill;
    bool is_matrix = false;
  };

  uint64_t reserve(const void* owner, uint64_t bytes);
  void add(const void* owner, int units, size_t unit_bytes, decltype(Content::fill) fill);
  void add(const std::vector<float>& vector);

  void allocate(Queue& stream);
  std::byte* address_of(uint64_t offset) const;

  template <class T>
  T* at(const void* owner) const {
    return reinterpret_cast<T*>(address_of(offsets_.at(owner)));
  }

  std::map<const void*, uint64_t> offsets_;  // by the part of the plan that each belongs to
  std::vector<Content> contents_;
  uint64_t bytes_ = 0;
  uint64_t weight_bytes_ = 0;
  std::map<uint64_t, std::byte*> allocations_;  // by the offset at which each starts
  std::map<uint64_t, Pieces> pieces_;           // by the offset of the matrix
};

}  // namespace ochre::gpu
