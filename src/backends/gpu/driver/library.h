#pragma once

#include "backends/gpu/driver/driver.h"
#include "base/shared_library.h"

namespace ochre::gpu {

// X(member of Driver, HIP's name, CUDA's name)
#define OCHRE_DRIVER_FUNCTIONS(X)                                           \
  X(init, hipInit, cuInit)                                                  \
  X(version, hipRuntimeGetVersion, cuDriverGetVersion)                      \
  X(error_text, hipDrvGetErrorString, cuGetErrorString)                     \
  X(device_count, hipGetDeviceCount, cuDeviceGetCount)                      \
  X(device_name, hipDeviceGetName, cuDeviceGetName)                         \
  X(device_address, hipDeviceGetPCIBusId, cuDeviceGetPCIBusId)              \
  X(device_memory, hipDeviceTotalMem, cuDeviceTotalMem_v2)                  \
  X(memory_info, hipMemGetInfo, cuMemGetInfo_v2)                            \
  X(allocate, hipMalloc, cuMemAlloc_v2)                                     \
  X(free, hipFree, cuMemFree_v2)                                            \
  X(allocate_pinned, hipHostMalloc, cuMemHostAlloc)                         \
  X(free_pinned, hipHostFree, cuMemFreeHost)                                \
  X(register_host, hipHostRegister, cuMemHostRegister_v2)                   \
  X(unregister_host, hipHostUnregister, cuMemHostUnregister)                \
  X(map_host, hipHostGetDevicePointer, cuMemHostGetDevicePointer_v2)        \
  X(upload, hipMemcpyHtoDAsync, cuMemcpyHtoDAsync_v2)                       \
  X(download, hipMemcpyDtoHAsync, cuMemcpyDtoHAsync_v2)                     \
  X(fill, hipMemsetD8Async, cuMemsetD8Async)                                \
  X(create_stream, hipStreamCreateWithFlags, cuStreamCreate)                \
  X(query_stream, hipStreamQuery, cuStreamQuery)                            \
  X(wait_for_stream, hipStreamSynchronize, cuStreamSynchronize)             \
  X(create_event, hipEventCreateWithFlags, cuEventCreate)                   \
  X(destroy_event, hipEventDestroy, cuEventDestroy_v2)                      \
  X(record_event, hipEventRecord, cuEventRecord)                            \
  X(time_events, hipEventElapsedTime, cuEventElapsedTime)                   \
  X(load_module, hipModuleLoadData, cuModuleLoadData)                       \
  X(unload_module, hipModuleUnload, cuModuleUnload)                         \
  X(find_function, hipModuleGetFunction, cuModuleGetFunction)               \
  X(launch, hipModuleLaunchKernel, cuLaunchKernel)                          \
  X(begin_capture, hipStreamBeginCapture, cuStreamBeginCapture_v2)          \
  X(end_capture, hipStreamEndCapture, cuStreamEndCapture)                   \
  X(instantiate, hipGraphInstantiateWithFlags, cuGraphInstantiateWithFlags) \
  X(launch_graph, hipGraphLaunch, cuGraphLaunch)                            \
  X(destroy_graph, hipGraphDestroy, cuGraphDestroy)                         \
  X(destroy_executable, hipGraphExecDestroy, cuGraphExecDestroy)

// The same in both runtimes.
constexpr unsigned blocking_waits = 4;
constexpr int no_device = 100;

}  // namespace ochre::gpu
