#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace ochre {

// Zeroed memory straight from the system, in huge pages where it allows. A page costs nothing until it is touched.
class Pages {
 public:
  // `purpose` completes "cannot reserve 2 GiB for ..." if the system refuses.
  Pages(uint64_t bytes, std::string_view purpose);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  template <class T>
  T* as() const {
    return static_cast<T*>(start_);
  }
  uint64_t size() const { return size_; }

 private:
  void* start_ = nullptr;
  uint64_t size_;
};

}  // namespace ochre
