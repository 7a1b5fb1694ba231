#include "tools/stress.h"

#include <algorithm>

#include "backends/gpu/exercise.h"
#include "base/error.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "system/sensors.h"
#include "tools/stress_products.h"

namespace ochre {
namespace {

constexpr double product_share = 0.75;  // of a round's time; the products make more heat than the patterns
constexpr double most_blind_seconds = 3;

class Stress {
 public:
  Stress(const gpu::Gpu& gpu, const StressOptions& options, const StressListener& listener)
      : gpu_(gpu), options_(options), listener_(listener), sensors_(system_root()) {}

  StressResult run() {
    if (!watch()) return result_;
    if (!result_.hottest && options_.most_celsius) {
      throw Error("{} shows no temperature, so a limit cannot be kept; leave out --max-temp to test it regardless",
                  gpu_.name);
    }
    if (!result_.hottest) log("warning: {} shows no temperature, so only its own protection guards it", gpu_.name);
    try {
      exercise();
    } catch (const WrongValue& error) {
      stop(StressEnd::wrong, error.what());
    } catch (const DeviceError& error) {
      if (!has_started_) throw;
      stop(StressEnd::wrong, error.what());
    }
    if (has_started_ && progress().seconds > last_report_) listener_.report(progress());
    return result_;
  }

 private:
  StressProgress& progress() { return result_.progress; }
  bool has_time() const { return running_.seconds() < options_.seconds; }

  bool stop(StressEnd end, std::string cause = {}) {
    result_.end = end;
    result_.cause = std::move(cause);
    return false;
  }

  void exercise() {
    CheckedProducts products(gpu_, options_.route, options_.matrix_size);
    const std::unique_ptr<gpu::MemoryExercise> memory = take_memory();
    has_started_ = true;
    running_ = {};
    progress().seconds = last_seen_ = 0;
    listener_.report(progress());
    bool goes_on = true;
    while (goes_on && (progress().patterns < 2 || has_time())) goes_on = run_round(*memory, products);
    result_.evicted_bytes = system::evicted_bytes(gpu_.pci_address);
  }

  std::unique_ptr<gpu::MemoryExercise> take_memory() {
    constexpr uint64_t unit = gpu::MemoryExercise::unit_bytes;
    const uint64_t available = gpu::budget(gpu_).free;
    const uint64_t bytes = std::max<uint64_t>(options_.memory_share * available / unit, 1) * unit;
    progress().memory_bytes = bytes;
    try {
      return std::make_unique<gpu::MemoryExercise>(gpu_, bytes);
    } catch (const DeviceError&) {
      throw Error("{} would not give {} of the {} that it shows as free; lower --memory", gpu_.name, byte_count(bytes),
                  byte_count(available));
    }
  }

  // The products run while the pattern lies in memory, which must keep it through the heat. False ends the test.
  bool run_round(gpu::MemoryExercise& memory, CheckedProducts& products) {
    const Stopwatch painting;
    memory.paint(progress().patterns);
    const double pattern_seconds = 2 * painting.seconds();  // a check takes about as long
    const Stopwatch heating;
    do {
      if (!watch()) return false;
      multiply(products);
    } while (heating.seconds() < pattern_seconds * product_share / (1 - product_share) && has_time());
    if (const std::optional<gpu::MemoryFault> fault = memory.check()) {
      throw WrongValue("{} word{} of memory changed; the first, at offset {:#x}, reads {:#010x} and should be {:#010x}",
                       fault->wrong_words, fault->wrong_words == 1 ? "" : "s", fault->offset, fault->found,
                       fault->expected);
    }
    ++progress().patterns;
    return watch();
  }

  void multiply(CheckedProducts& products) {
    const double before = products.kernel_seconds();
    products.run();
    progress().products += products.products_in_batch();
    operations_ += products.operations_in_batch();
    kernel_seconds_ += products.kernel_seconds() - before;
    progress().operations_per_second = operations_ / kernel_seconds_;
  }

  // Reads the sensors, and reports if that is due. False ends the test.
  bool watch() {
    const double now = running_.seconds();
    const double interval = now - std::exchange(progress().seconds, now);
    const system::Readings& readings = progress().readings = sensors_.read(gpu_.pci_address);
    result_.most_watts = std::max(result_.most_watts, readings.watts);
    if (readings.throttling) {
      auto& throttled = result_.throttled_seconds ? *result_.throttled_seconds : result_.throttled_seconds.emplace();
      for (const std::string_view cause : *readings.throttling) {
        if (has_started_) throttled[cause] += interval;
      }
    }
    if (has_started_ && std::floor(now) > std::floor(last_report_)) {
      listener_.report(progress());
      last_report_ = now;
      operations_ = kernel_seconds_ = 0;
    }
    return is_cool(readings) && (!listener_.cancelled() || stop(StressEnd::interrupted));
  }

  bool is_cool(const system::Readings& readings) {
    for (const system::Temperature& sensor : readings.temperatures()) {
      if (!sensor.celsius) continue;
      last_seen_ = progress().seconds;
      if (!result_.hottest || sensor.celsius > result_.hottest->celsius) result_.hottest = sensor;
      const double limit = options_.most_celsius.value_or(sensor.critical.value_or(100) - 5);
      if (*sensor.celsius < limit) continue;
      return stop(StressEnd::too_hot, std::format("the {} temperature is {:.0f} C, and the limit is {:.0f} C",
                                                  sensor.place, *sensor.celsius, limit));
    }
    const bool is_blind = result_.hottest && progress().seconds - last_seen_ > most_blind_seconds;
    return !is_blind || stop(StressEnd::too_hot, "the temperature can no longer be read");
  }

  const gpu::Gpu& gpu_;
  const StressOptions& options_;
  const StressListener& listener_;
  system::Sensors sensors_;
  StressResult result_;
  bool has_started_ = false;
  Stopwatch running_;
  double last_report_ = 0;
  double last_seen_ = 0;  // when a temperature was last known
  // Of the products since the last report.
  double operations_ = 0;
  double kernel_seconds_ = 0;
};

}  // namespace

StressResult stress(const gpu::Gpu& gpu, const StressOptions& options, const StressListener& listener) {
  return Stress(gpu, options, listener).run();
}

}  // namespace ochre
