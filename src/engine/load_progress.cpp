#include "engine/load_progress.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "base/file.h"
#include "base/log.h"

namespace ochre {

LoadProgress::LoadProgress(uint64_t bytes, std::chrono::milliseconds interval)
    : thread_([bytes, interval, before = InputFile::bytes_read_by_all()](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any alarm;
        while (!alarm.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); }))
          log("loading: {} of {}", byte_count(std::min(InputFile::bytes_read_by_all() - before, bytes)),
              byte_count(bytes));
      }) {}

}  // namespace ochre
