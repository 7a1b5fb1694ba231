#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "base/thread_pool.h"
#include "weights/format.h"

namespace ochre {

struct Recoding {
  std::span<const float> importance;   // of each column of each matrix in the stack; may be empty
  std::optional<uint32_t> stochastic;  // the seed, if fp8 is to be rounded stochastically
  bool searches = false;               // even if the type could be rounded plainly, and there is no importance
};

// Hands over a tensor's data as another type, or as it is, in order and in pieces of a bounded size. The bytes do not
// depend on the number of threads.
void recode(const gguf::Tensor& source, const gguf::TensorType& type, const Recoding& recoding, ThreadPool& pool,
            const std::function<void(std::span<const std::byte>)>& take);

}  // namespace ochre
