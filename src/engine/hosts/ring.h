#pragma once

#include "engine/hosts/message.h"

namespace ochre::hosts {

// The processes of one job, each of which hears from the rank before it and speaks to the one after. Rank 0 leads:
// every message starts there and comes back there, in order. One thread at a time may use it.
class Ring {
 public:
  virtual ~Ring() = default;

  int rank() const { return rank_; }
  int size() const { return size_; }
  bool leads() const { return rank_ == 0; }

  // Both sleep while they wait. A broken link is a LinkError, then and at every later call.
  virtual void send(Message message) = 0;
  virtual Message receive() = 0;

 protected:
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace ochre::hosts
