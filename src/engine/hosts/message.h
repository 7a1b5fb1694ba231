#pragma once

#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "plan/backend.h"

namespace ochre::hosts {

// The hosts can no longer work together.
class LinkError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

enum class Subject : uint8_t { greeting, survey, load, parcel, unload, farewell };

// Values as they lie in memory, which is safe since every rank runs the same build. A message is read in the order in
// which it was written, and a rank may add to one before passing it on.
class Message {
 public:
  explicit Message(Subject subject) { put(subject); }
  explicit Message(std::string bytes) : bytes_(std::move(bytes)) {}

  Subject subject() const { return static_cast<Subject>(bytes_.at(0)); }
  const std::string& bytes() const { return bytes_; }
  bool has_more() const { return read_ < bytes_.size(); }

  template <class... Values>
  Message& put(const Values&... values) {
    (put_one(values), ...);
    return *this;
  }
  template <class... Values>
  void take(Values&... values) {
    (take_one(values), ...);
  }

 private:
  template <class Value>
  void put_one(const Value& value) {
    if constexpr (std::is_trivially_copyable_v<Value>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof(Value));
    } else if constexpr (put_one(value.size()); std::is_trivially_copyable_v<typename Value::value_type>) {
      bytes_.append(reinterpret_cast<const char*>(value.data()), value.size() * sizeof(value[0]));
    } else {
      for (const auto& item : value) put_one(item);
    }
  }

  template <class Value>
  void take_one(Value& value) {
    if constexpr (std::is_trivially_copyable_v<Value>) {
      read(&value, sizeof(Value));
    } else {
      size_t count = 0;
      take_one(count);
      require(count);
      value.resize(count);
      if constexpr (std::is_trivially_copyable_v<typename Value::value_type>) {
        read(value.data(), count * sizeof(value[0]));
      } else {
        for (auto& item : value) take_one(item);
      }
    }
  }

  void require(size_t bytes) const {
    if (bytes > bytes_.size() - read_) throw LinkError("a message from another host is cut short; start the job again");
  }
  void read(void* into, size_t bytes) {
    require(bytes);
    read_ += bytes_.copy(static_cast<char*>(into), bytes, read_);
  }

  std::string bytes_;
  size_t read_ = sizeof(Subject);
};

}  // namespace ochre::hosts
