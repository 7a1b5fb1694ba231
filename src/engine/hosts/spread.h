#pragma once

#include "engine/hosts/ring.h"
#include "engine/placement.h"
#include "gguf/reader.h"

// Lays one model out over the ranks of a ring. Rank 1 has the first layers and rank 0 the last, so logits, sampling,
// grammars and the MTP layer stay with the text, and only hidden rows travel.
namespace ochre::hosts {

// As `place`, for the leader. It returns once every rank has loaded its layers.
Placement spread(Ring& ring, const gguf::File& file, const Model& model, const EngineOptions& options,
                 ThreadPool& pool);

// For the other ranks: loads the layers that the leader assigns, and runs them until it unloads. The options choose
// this rank's devices and threads. False if the job ends instead.
bool follow(Ring& ring, const gguf::File& file, const EngineOptions& options);

}  // namespace ochre::hosts
