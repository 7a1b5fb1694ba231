#pragma once

#include <deque>
#include <span>
#include <vector>

#include "engine/cache.h"
#include "engine/hosts/parcel.h"
#include "engine/hosts/ring.h"

namespace ochre::hosts {

// The leader's end of the ring, while the others hold a model.
class Relay {
 public:
  explicit Relay(Ring& ring) : ring_(ring) {}
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  // Has the others unload.
  ~Relay();

  // It goes with the next batch.
  void copy_page(int from, int to, bool in_window) { copies_.push_back({from, to, in_window}); }
  // The cache has just admitted the rows.
  void send(std::span<const Row> rows, const Cache& cache);
  // The oldest batch, once every other rank has run it.
  Parcel receive();
  // Waits for the batches in flight, and drops them and the queued ones.
  void discard_batches();

 private:
  void fill_ring();

  Ring& ring_;
  std::vector<Parcel::Copy> copies_;
  std::deque<Parcel> parcels_;  // the first `under_way_` have left
  int under_way_ = 0;
};

}  // namespace ochre::hosts
