#pragma once

#include <cstddef>
#include <cstdint>

// Templates come from model files, so what they may cost is bounded. docs/limits.md states these limits.
namespace ochre::jinja {

inline constexpr size_t max_source_bytes = 1 << 20;
inline constexpr size_t max_name_bytes = 200;
inline constexpr int max_source_nesting = 64;  // of blocks and brackets
inline constexpr int max_tree_height = 500;    // a chain of operators adds a level for each
inline constexpr int max_value_nesting = 200;
inline constexpr int max_depth = 1000;  // of the running interpreter, macro calls included
inline constexpr int64_t max_steps = 20'000'000;
inline constexpr int64_t max_range = 100'000;
inline constexpr size_t max_text_bytes = 32 << 20;
inline constexpr int64_t max_memory_bytes = 128 << 20;

// A rendering runs on one thread, and the count is that thread's.
void reset_budget();
void limit_steps(int64_t steps);  // until the next reset

// A step is one node of the tree, one element visited, or a like amount of work on bytes.
void spend(size_t steps);
inline void spend_on_scan(size_t bytes) {
  spend(1 + bytes / 16);
}
inline void spend_on_copy(size_t bytes) {
  spend(1 + bytes / 128);
}

// Counts bytes against the memory limit for as long as it lives.
class Held {
 public:
  Held() = default;
  explicit Held(size_t bytes) { set(bytes); }
  Held(const Held& other) { set(other.bytes_); }
  Held(Held&& other) noexcept;
  Held& operator=(Held other) noexcept;
  ~Held();

  void set(size_t bytes);
  void add(size_t bytes) { set(bytes_ + bytes); }

 private:
  size_t bytes_ = 0;
};

// One level of recursion, which costs a step.
class Level {
 public:
  Level();
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;
  ~Level();
};

}  // namespace ochre::jinja
