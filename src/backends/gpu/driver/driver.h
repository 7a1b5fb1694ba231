#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace ochre::gpu {

// A GPU runtime, opened at run time. HIP's module interface and CUDA's driver interface agree call for call, so they
// differ only in how this table is filled. Every function returns zero or an error number.
struct Driver {
  using Handle = void*;

  std::string prefix;   // of device names: "ROCm", "CUDA"
  std::string library;  // the file that was loaded
  // Makes a device current on this thread, with waits that sleep.
  std::function<void(int ordinal)> activate;
  std::function<std::string(int ordinal)> target;
  std::function<bool(int ordinal)> is_integrated;

  int (*init)(unsigned flags);
  int (*version)(int* version);
  int (*error_text)(int error, const char** text);
  int (*device_count)(int* count);
  int (*device_name)(char* name, int length, int device);
  int (*device_address)(char* address, int length, int device);
  int (*device_memory)(size_t* bytes, int device);
  int (*memory_info)(size_t* free, size_t* total);

  int (*allocate)(void** address, size_t bytes);
  int (*free)(void* address);
  int (*allocate_pinned)(void** address, size_t bytes, unsigned flags);
  int (*free_pinned)(void* address);
  int (*register_host)(void* address, size_t bytes, unsigned flags);
  int (*unregister_host)(void* address);
  int (*map_host)(void** on_device, void* address, unsigned flags);
  int (*upload)(void* to, const void* from, size_t bytes, Handle stream);
  int (*download)(void* to, const void* from, size_t bytes, Handle stream);
  int (*fill)(void* to, unsigned char byte, size_t bytes, Handle stream);

  int (*create_stream)(Handle* stream, unsigned flags);
  int (*query_stream)(Handle stream);
  int (*wait_for_stream)(Handle stream);
  int (*create_event)(Handle* event, unsigned flags);
  int (*destroy_event)(Handle event);
  int (*record_event)(Handle event, Handle stream);
  int (*time_events)(float* milliseconds, Handle start, Handle end);

  int (*load_module)(Handle* module, const void* image);
  int (*unload_module)(Handle module);
  int (*find_function)(Handle* function, Handle module, const char* name);
  int (*launch)(Handle function, unsigned groups_x, unsigned groups_y, unsigned groups_z, unsigned threads_x,
                unsigned threads_y, unsigned threads_z, unsigned shared_bytes, Handle stream, void** arguments,
                void** extra);

  int (*begin_capture)(Handle stream, int mode);
  int (*end_capture)(Handle stream, Handle* graph);
  int (*instantiate)(Handle* executable, Handle graph, unsigned long long flags);
  int (*launch_graph)(Handle executable, Handle stream);
  int (*destroy_graph)(Handle graph);
  int (*destroy_executable)(Handle executable);

  // Throws a DeviceError that says what failed, in the runtime's words.
  void check(int status, const char* action) const;
};

// These return an initialised runtime, which stays loaded. They throw an Error with the cause.
// HIP comes from OCHRE_HIP_LIBRARY if that is set, and otherwise from the usual places.
const Driver& open_hip();
const Driver& open_cuda();

}  // namespace ochre::gpu
