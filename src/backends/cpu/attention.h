#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "backends/cpu/buffer.h"
#include "backends/cpu/kernels.h"
#include "base/pages.h"
#include "base/thread_pool.h"
#include "plan/backend.h"

namespace ochre::cpu {

// Runs all the Attend steps of a plan, and owns their cache.
class Attention {
 public:
  Attention(const Kernels& kernels, ThreadPool& pool, const Plan& plan, const Capacity& capacity);

  // Once for each batch, before its steps.
  void begin(const Batch& batch);
  void run(const Attend& step, const Batch& batch, Buffer input, Buffer output);
  void copy_page(const Attend& keeper, int from, int to);

  uint64_t cache_bytes() const { return cache_.size() - cache_overread; }
  uint64_t scratch_bytes() const;

 private:
  // Queries that share a sequence and a key head. They are numbered row * (heads / kv_heads) + head in the group.
  struct Bundle {
    int kv_head;
    int first_query;
    int queries;
    int first_segment;
    int end_segment;
  };
  // One segment of a bundle, and where its results wait in `results_`.
  struct Piece {
    int bundle;
    int segment;
    int at;
  };
  struct Call;

  void store(const Call& call) const;
  void bundle_queries(const Call& call);
  bool cut_into_pieces();
  void attend_whole(const Call& call) const;
  void attend_in_pieces(const Call& call) const;

  const Kernels& kernels_;
  ThreadPool& pool_;
  const Plan& plan_;
  Capacity capacity_;
  Pages cache_;
  Pages results_;  // of pieces
  Pages widened_;  // for each thread, a segment's keys and values that are not stored as halves
  std::map<const Attend*, uint8_t*> caches_;
  std::map<const Rotation*, std::vector<float>> factors_;  // for each row of the batch
  std::vector<Bundle> bundles_;
  std::vector<Piece> pieces_;
};

}  // namespace ochre::cpu
