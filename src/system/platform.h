#pragma once

#include <string>

#include "base/file.h"

namespace ochre {

// What the program runs in, as far as that changes a cure.
struct Platform {
  std::string kernel;
  std::string distribution;  // "ubuntu"
  std::string packages;      // "apt", "dnf", "pacman", or empty
  std::string container;     // "docker", "podman", "kubernetes" and so on; empty outside one
  bool is_wsl = false;
  std::string system = "Linux";  // or "Windows"
};

Platform read_platform(const Path& root);

// Whether WSL2 was given a GPU. Its bus does not tell whose.
bool windows_shares_gpu(const Path& root);

}  // namespace ochre
