#pragma once

// The host's side of a GPU back end: it cuts batches into passes, and carries their records and results.
#include <memory>

#include "backends/device/resident.h"
#include "backends/device/scratch.h"
#include "plan/host_experts.h"

namespace ochre::gpu {

// Turns steps into launches. What it queues depends only on its arguments, so it can be recorded and replayed.
class Launcher {
 public:
  virtual ~Launcher() = default;

  // Every step but Score, for runs of prompt rows.
  virtual void prompt(std::span<const Step> steps, std::span<const Slot> slots) = 0;
  // Every step, for at most `decode_slots` rows of any sequences. None has more than `pages`, unless that is
  // `most_splits`. If it `delivers`, Score also writes to the host's side of `Scratch::logits`, and to
  // `Scratch::faults`.
  virtual void decode(std::span<const Step> steps, int slots, int pages, bool delivers) = 0;
  // Decoding only hands the rows of the host's experts over. This finishes that step once their sums are in.
  virtual void take_back(const Experts& experts, int slots) = 0;
  // For the hidden rows that `Scratch::sources` lists. It has the arithmetic of decoding for every row.
  virtual void score_sources(const Score& score, int slots, bool delivers) = 0;
  virtual void sample(int slots, bool masks) = 0;
  virtual void copy_page(const Attend& keeper, int from, int to) = 0;
  // Launches recorded under another revision are stale.
  virtual int revision() const { return 0; }
};

// What a back end brings.
struct Runner {
  std::unique_ptr<HostExperts> host_experts;  // outlives the queue, which maps it
  std::unique_ptr<Queue> queue;
  // Called before the weights are loaded.
  std::function<std::unique_ptr<Launcher>(const Resident&, const Scratch&, const HostExperts*)> make_launcher;
  bool uses_graphs;
};

std::unique_ptr<Backend> make_backend(Runner runner, const Plan& plan, const Capacity& capacity, ThreadPool& pool);

// What that will reserve on the card.
Footprint estimate(const Plan& plan, const Capacity& capacity);

}  // namespace ochre::gpu
