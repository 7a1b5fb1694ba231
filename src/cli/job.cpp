#include "cli/job.h"

#include <csignal>
#include <optional>

#include "base/last_words.h"
#include "base/log.h"
#include "cli/version.h"
#include "engine/hosts/mpi_ring.h"
#include "engine/hosts/spread.h"

namespace ochre::cli {
namespace {

// MPI belongs to the whole process.
std::unique_ptr<hosts::MpiRing> ring;
std::optional<LastWords> last_words;

}  // namespace

void join_job() {
  try {
    ring = hosts::MpiRing::join();
  } catch (const MissingLibrary& error) {
    // Before MPI has started, MPICH's launcher ends the other ranks only if this one dies by a signal.
    log("error: {}", error.what());
    std::raise(SIGTERM);
    throw;
  }
  if (!ring) return;
  // A launcher may say no more than that some socket has closed.
  last_words.emplace(
      std::format("error: {}was killed, or has lost its link to the others; if it is the first to say "
                  "so, check its host's memory and log\n",
                  place_in_job()));
  ring->compare_builds(std::format("{} ({})", version, build_commit));
}

void leave_job() {
  if (ring) ring->leave();
  last_words.reset();
}

void abort_job() {
  last_words.reset();
  if (ring) ring->abort();
}

bool is_in_job() {
  return ring != nullptr;
}

bool follows_in_job() {
  return ring && !ring->leads();
}

std::string place_in_job() {
  return ring ? std::format("rank {}: ", ring->rank()) : "";
}

EngineOptions with_job(EngineOptions options) {
  options.ring = ring.get();
  return options;
}

bool follow_in_job(const gguf::File& file, const EngineOptions& options) {
  return hosts::follow(*ring, file, options);
}

}  // namespace ochre::cli
