#include "text/jinja/budget.h"

#include <utility>

#include "base/error.h"

namespace ochre::jinja {
namespace {

struct Spent {
  int64_t steps = 0;
  int64_t allowed_steps = max_steps;
  int64_t bytes = 0;
  int depth = 0;
};
constinit thread_local Spent spent;

}  // namespace

void reset_budget() {
  spent = {};
}

void limit_steps(int64_t steps) {
  spent.allowed_steps = steps;
}

void spend(size_t steps) {
  spent.steps += static_cast<int64_t>(steps);
  if (spent.steps > spent.allowed_steps) throw Error("the template takes more than {} steps", spent.allowed_steps);
}

Held::Held(Held&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}

Held& Held::operator=(Held other) noexcept {
  std::swap(bytes_, other.bytes_);
  return *this;
}

Held::~Held() {
  spent.bytes -= static_cast<int64_t>(bytes_);
}

void Held::set(size_t bytes) {
  const int64_t total = spent.bytes + static_cast<int64_t>(bytes) - static_cast<int64_t>(bytes_);
  if (total > max_memory_bytes) throw Error("the template needs more than {} MiB of memory", max_memory_bytes >> 20);
  spent.bytes = total;
  bytes_ = bytes;
}

Level::Level() {
  spend(1);
  if (spent.depth >= max_depth) throw Error("the template recurses more than {} levels deep", max_depth);
  ++spent.depth;
}

Level::~Level() {
  --spent.depth;
}

}  // namespace ochre::jinja
