#pragma once

#include <map>
#include <vector>

#include "backends/device/queue.h"
#include "backends/device/records.h"
#include "plan/backend.h"

namespace ochre::gpu {

// An array on the card, and pinned memory of the same length to copy it through.
template <class T>
struct Mirrored {
  T* device = nullptr;
  std::span<T> host;

  void upload(Queue& stream, size_t count, size_t first = 0) const {
    if (count > 0) stream.upload(device + first, host.subspan(first, count));
  }
  void download(Queue& stream, size_t count, size_t first = 0) const {
    stream.download(host.subspan(first, count), device + first);
  }
};

// The memory that a pass works in.
struct Scratch {
  // With no stream, it only counts `bytes`.
  Scratch(const Plan& plan, const Capacity& capacity, Queue* stream);

  uint64_t bytes = 0;  // on the card
  int vocabulary = 0;

  Mirrored<Slot> slots;
  Mirrored<int32_t> page_table;  // [sequence][page]
  Mirrored<int32_t> window_table;
  Mirrored<float> hidden;                             // the host's half exists only if hidden rows enter or leave
  std::vector<float*> buffers;                        // by BufferId
  std::vector<Staged> staged;                         // by BufferId, without a norm
  std::map<std::pair<int, int>, Staged> staged_runs;  // the inputs of stacks, by width and by runs in a slot
  Narrowed narrowed{};
  float* partial_values = nullptr;
  float* partial_scores = nullptr;

  Picked* picks = nullptr;
  int32_t* members = nullptr;
  int32_t* member_counts = nullptr;
  float* expert_inner = nullptr;    // [slot][pick]
  float* expert_results = nullptr;  // the same, for prompts
  // Pinned, for the decode rows of the host's experts. Kernels use them where they lie.
  struct {
    float* inputs;
    float* scores;
    float* sums;
  } handed{};

  // For up to `decode_slots` rows.
  Mirrored<int32_t> sources;
  Mirrored<float> logits;
  Mirrored<Choice> choices;
  Mirrored<Adjustment> adjustments;
  Mirrored<uint32_t> masks;
  Mirrored<Token> tokens;
  Token* candidates = nullptr;
  std::span<int32_t> faults;   // on the host: not zero for a slot that delivered a logit that is not finite
  std::span<float> embedding;  // pinned, for one row
};

}  // namespace ochre::gpu
