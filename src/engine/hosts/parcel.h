#pragma once

#include <vector>

#include "engine/hosts/message.h"
#include "engine/placement.h"

namespace ochre::hosts {

// A batch on its way round the ring, with all that it needs of the cache as that stood when it was admitted. Every
// rank runs parcels in the same order, so the cache may move on meanwhile.
struct Parcel {
  struct Copy {
    int from;
    int to;
    bool in_window;
  };

  std::vector<Copy> copies;  // of pages, which come first
  std::vector<Row> rows;     // only the leader has their sampling
  PageTable pages;           // empty for sequences that have no row
  PageTable window_pages;
  std::vector<float> hidden;

  Message pack() const;
  static Parcel unpack(Message message);
  // Returns the last stage's output.
  Output& run(Placement& placement, std::span<Profile> profiles = {}) const;
};

}  // namespace ochre::hosts
