#pragma once

#include <cstdint>
#include <vector>

namespace ochre {

// Page numbers, and how many sequences hold each.
class PagePool {
 public:
  static constexpr int32_t no_page = -1;

  explicit PagePool(int count) : free_(count), holders_(count) {
    for (int32_t& page : free_) page = --count;  // the lowest is dealt first
  }

  bool has_free() const { return !free_.empty(); }
  bool is_shared(int32_t page) const { return page != no_page && holders_[page] > 1; }

  int32_t take() {
    const int32_t page = free_.back();
    free_.pop_back();
    share(page);
    return page;
  }
  void share(int32_t page) {
    if (page != no_page) ++holders_[page];
  }
  void release(int32_t page) {
    if (page != no_page && --holders_[page] == 0) free_.push_back(page);
  }

 private:
  std::vector<int32_t> free_;
  std::vector<int> holders_;
};

}  // namespace ochre
