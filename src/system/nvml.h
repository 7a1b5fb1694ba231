#pragma once

#include <string>
#include <vector>

#include "base/file.h"
#include "system/processes.h"
#include "system/readings.h"

namespace ochre::system {

// NVIDIA's management library, which comes with its driver. A function that it lacks is a sensor that is missing.
class Nvml {
 public:
  struct Device {
    void* handle;
    std::string pci_address;
    std::string name;
  };

  // Throws an Error if the library does not load or start.
  explicit Nvml(const std::string& library);
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  std::vector<Device> devices() const;
  Readings read(const Device& device) const;
  std::vector<Holder> holders(const Device& device, const Path& root) const;

 private:
  // The arguments must have just the types that the function takes.
  template <class... Arguments>
  int call(const char* function, Arguments... arguments) const;
  // The result of a function whose last argument receives it.
  template <class T, class... Arguments>
  std::optional<T> ask(const char* function, Arguments... arguments) const;

  void* library_;
};

}  // namespace ochre::system
