// usage: relabel_code INPUT FROM TO OUTPUT
#include <cstdio>
#include <exception>

#include "backends/gpu/code_objects.h"
#include "base/file.h"

int main(int count, char** words) try {
  if (count != 5) return 2;
  std::string image = ochre::read_file(words[1]);
  ochre::gpu::relabel(image, words[2], words[3]);
  ochre::write_file(words[4], image);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
