#include "backends/gpu/stream.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <utility>

#include "backends/gpu/code_objects.h"
#include "base/error.h"
#include "base/log.h"

namespace ochre::gpu {
namespace {

struct CardQueue {
  Driver::Handle handle = nullptr;
  std::shared_mutex recorder;
};

// Each card has one queue for the life of the process. Once a second had run any work, even one since destroyed, every
// decode step took 5% longer on an H100.
CardQueue& queue_of(const Driver& driver, int ordinal) {
  constexpr unsigned apart_from_default_stream = 1;
  static std::mutex mutex;
  static auto& queues = *new std::map<std::pair<const Driver*, int>, CardQueue>;
  const std::scoped_lock lock(mutex);
  CardQueue& queue = queues[{&driver, ordinal}];
  if (queue.handle == nullptr)
    driver.check(driver.create_stream(&queue.handle, apart_from_default_stream), "create a stream");
  return queue;
}

}  // namespace

Stream::Stream(const Gpu& gpu, Route route)
    : driver_(*gpu.driver),
      ordinal_(gpu.ordinal),
      chip_(gpu.target),
      route_(route),
      code_target_(code_target_for(gpu.target, route)) {
  activate();
  CardQueue& queue = queue_of(driver_, ordinal_);
  handle_ = queue.handle;
  recorder_ = &queue.recorder;
  for (Driver::Handle& mark : marks_) driver_.check(driver_.create_event(&mark, 0), "create a timer");
}

// Failures are not reported: a card that has failed has already said so.
Stream::~Stream() {
  try {
    activate();
  } catch (const Error&) {
    return;
  }
  const auto turn = take_turn();
  driver_.wait_for_stream(handle_);
  forget_graphs();
  for (const auto& [name, module] : modules_) driver_.unload_module(module);
  for (void* address : allocations_) driver_.free(address);
  for (void* address : pinned_) driver_.free_pinned(address);
  for (void* address : mapped_) driver_.unregister_host(address);
  for (Driver::Handle mark : marks_) driver_.destroy_event(mark);
}

std::string Stream::target() const {
  const bool borrowed = code_target_ != chip_;
  if (route_ == Route::native) return borrowed ? std::format("{} ({})", chip_, code_target_) : chip_;
  return std::format("{} ({}{})", chip_, borrowed ? std::format("{}, ", code_target_) : "", route_name(route_));
}

std::shared_lock<std::shared_mutex> Stream::take_turn() const {
  return is_recording_ ? std::shared_lock<std::shared_mutex>() : std::shared_lock(*recorder_);
}

void* Stream::allocate_bytes(size_t bytes, uint8_t fill) {
  if (bytes == 0) return nullptr;
  void* address = nullptr;
  driver_.check(driver_.allocate(&address, bytes),
                std::format("reserve {} (lower -c or -ngl)", byte_count(bytes)).c_str());
  allocations_.push_back(address);
  const auto turn = take_turn();
  driver_.check(driver_.fill(address, fill, bytes, handle_), "clear memory");
  return address;
}

void* Stream::allocate_pinned_bytes(size_t bytes) {
  if (bytes == 0) return nullptr;
  void* address = nullptr;
  driver_.check(driver_.allocate_pinned(&address, bytes, 0), "pin host memory");
  return pinned_.emplace_back(address);
}

void Stream::upload_bytes(void* to, const void* pinned, size_t bytes) {
  const auto turn = take_turn();
  driver_.check(driver_.upload(to, pinned, bytes, handle_), "copy to the device");
}

void Stream::download_bytes(void* pinned, const void* from, size_t bytes) {
  const auto turn = take_turn();
  driver_.check(driver_.download(pinned, from, bytes, handle_), "copy from the device");
}

const std::byte* Stream::map(std::span<std::byte> host) {
  constexpr unsigned for_kernels = 2;
  driver_.check(driver_.register_host(host.data(), host.size(), for_kernels),
                std::format("pin {} of host memory (lower --n-cpu-moe, or use -ngl)", byte_count(host.size())).c_str());
  void* address = nullptr;
  driver_.check(driver_.map_host(&address, mapped_.emplace_back(host.data()), 0), "reach host memory");
  return static_cast<const std::byte*>(address);
}

void Stream::load(std::string_view module) {
  if (modules_.contains(module)) return;
  const auto object = std::ranges::find_if(code_objects(), [&](const CodeObject& each) {
    return each.target == code_target_ && each.route == code_route(route_) && each.module == module;
  });
  if (object == code_objects().end()) throw Error("this build lacks the {} kernels for {}", module, code_target_);
  Driver::Handle handle = nullptr;
  driver_.check(driver_.load_module(&handle, images_.emplace_back(object->image()).c_str()), "load the kernels");
  modules_.emplace(module, handle);
}

Driver::Handle Stream::function(std::string_view kernel, std::string_view module) {
  const std::string name = std::format("{}_{}{}", kernel, module, route_ == Route::portable ? "_portable" : "");
  Driver::Handle& handle = functions_[name];
  if (handle == nullptr) {
    load(module);
    driver_.check(driver_.find_function(&handle, modules_.find(module)->second, name.c_str()), "find a kernel");
  }
  return handle;
}

void Stream::launch_bytes(Driver::Handle function, int groups, int threads, void* arguments) {
  const auto turn = take_turn();
  driver_.check(driver_.launch(function, groups, 1, 1, threads, 1, 1, 0, handle_, &arguments, nullptr),
                "launch a kernel");
}

Stream::Graph Stream::record(const std::function<void()>& queue) {
  constexpr int relaxed = 2;  // other threads may keep using the runtime
  const std::scoped_lock lock(*recorder_);
  driver_.check(driver_.begin_capture(handle_, relaxed), "start a graph");
  Driver::Handle recording = nullptr;
  try {
    is_recording_ = true;
    queue();
    is_recording_ = false;
  } catch (...) {
    is_recording_ = false;
    if (driver_.end_capture(handle_, &recording) == 0) driver_.destroy_graph(recording);
    throw;
  }
  driver_.check(driver_.end_capture(handle_, &recording), "record a graph (try --no-graphs)");
  Graph graph = nullptr;
  const int status = driver_.instantiate(&graph, recording, 0);
  driver_.destroy_graph(recording);
  driver_.check(status, "prepare a graph (try --no-graphs)");
  return graphs_.emplace_back(graph);
}

void Stream::replay(Graph graph) {
  const auto turn = take_turn();
  driver_.check(driver_.launch_graph(graph, handle_), "replay a graph");
}

void Stream::forget_graphs() {
  for (Graph graph : graphs_) driver_.destroy_executable(graph);
  graphs_.clear();
}

void Stream::timed(const std::function<void()>& queue) {
  const auto mark = [&](int which) {
    const auto turn = take_turn();
    driver_.check(driver_.record_event(marks_[which], handle_), "set a timer");
  };
  if (!is_timing_) mark(0);
  queue();
  mark(1);
  is_timing_ = true;
}

// Waking from sleep took 0.5 ms on an H100's host, a third of a token's time. So work that is expected to be brief is
// polled; anything longer sleeps.
void Stream::wait() {
  constexpr int not_ready = 600;
  constexpr std::chrono::milliseconds brief(8);
  const auto start = std::chrono::steady_clock::now();
  const auto is_brief = [&] { return std::chrono::steady_clock::now() - start < brief; };
  const auto turn = take_turn();
  int status = not_ready;
  while (status == not_ready && last_wait_was_brief_ && is_brief()) status = driver_.query_stream(handle_);
  driver_.check(status == not_ready ? driver_.wait_for_stream(handle_) : status, "finish its work");
  last_wait_was_brief_ = is_brief();
  if (!std::exchange(is_timing_, false)) return;
  float milliseconds = 0;
  driver_.check(driver_.time_events(&milliseconds, marks_[0], marks_[1]), "read its timer");
  timed_seconds_ += milliseconds / 1e3;
}

}  // namespace ochre::gpu
