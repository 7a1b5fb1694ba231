#pragma once

#include <algorithm>
#include <span>
#include <vector>

namespace ochre {

// Rows of logits, end to end. A GPU lends the host memory that it wrote them to, since copying them would take as long
// as computing them. A loan ends when that back end next runs, or is destroyed. Copies own their values.
class Logits {
 public:
  using const_iterator = const float*;

  Logits() = default;
  Logits(const Logits& other) { append(other); }
  Logits& operator=(const Logits& other) {
    Logits(other).swap(*this);
    return *this;
  }
  ~Logits() = default;

  const float* begin() const { return values().data(); }
  const float* end() const { return begin() + size(); }
  size_t size() const { return values().size(); }
  bool empty() const { return size() == 0; }
  operator std::vector<float>() const { return {begin(), end()}; }
  bool operator==(std::span<const float> other) const { return std::ranges::equal(*this, other); }
  bool operator==(const Logits& other) const { return *this == other.values(); }

  void append(std::span<const float> rows) {
    keep();
    own_.insert(own_.end(), rows.begin(), rows.end());
  }
  // Appends, with no copy for as long as the rows lie side by side.
  void borrow(std::span<const float> rows) {
    if (empty()) {
      lent_ = rows;
    } else if (own_.empty() && end() == rows.data()) {
      lent_ = {lent_.data(), lent_.size() + rows.size()};
    } else {
      append(rows);
    }
  }
  // Ends any loan.
  void keep() {
    own_.insert(own_.end(), lent_.begin(), lent_.end());
    lent_ = {};
  }
  // Keeps the memory.
  void clear() {
    own_.clear();
    lent_ = {};
  }
  void swap(Logits& other) noexcept {
    own_.swap(other.own_);
    std::swap(lent_, other.lent_);
  }

 private:
  std::span<const float> values() const { return own_.empty() ? lent_ : own_; }

  // One of the two is empty.
  std::vector<float> own_;
  std::span<const float> lent_;
};

}  // namespace ochre
