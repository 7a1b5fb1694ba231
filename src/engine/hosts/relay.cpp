#include "engine/hosts/relay.h"

#include "base/log.h"

namespace ochre::hosts {

Relay::~Relay() {
  try {
    discard_batches();
    ring_.send(Message(Subject::unload));
    ring_.receive();
  } catch (const std::exception& error) {
    log_line(error.what());
  }
}

void Relay::send(std::span<const Row> rows, const Cache& cache) {
  Parcel& parcel = parcels_.emplace_back(std::exchange(copies_, {}), std::vector(rows.begin(), rows.end()),
                                         PageTable(cache.sequences()), PageTable(cache.sequences()));
  for (size_t i = 0; i < rows.size(); ++i) {
    if (!starts_run(rows, i)) continue;
    parcel.pages[rows[i].sequence] = cache.pages()[rows[i].sequence];
    parcel.window_pages[rows[i].sequence] = cache.window_pages()[rows[i].sequence];
  }
  fill_ring();
}

// One for each rank keeps them all busy. More would only wait in some rank's memory.
void Relay::fill_ring() {
  for (; under_way_ < std::min<int>(parcels_.size(), ring_.size()); ++under_way_)
    ring_.send(parcels_[under_way_].pack());
}

Parcel Relay::receive() {
  fill_ring();
  Message message = ring_.receive();
  --under_way_;  // before anything that can throw
  Parcel parcel = Parcel::unpack(std::move(message));
  parcel.rows = std::move(parcels_.front().rows);
  parcels_.pop_front();
  return parcel;
}

void Relay::discard_batches() {
  for (; under_way_ > 0; --under_way_) ring_.receive();
  parcels_.clear();
  copies_.clear();
}

}  // namespace ochre::hosts
