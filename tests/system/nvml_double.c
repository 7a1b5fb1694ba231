// A stand-in for NVML with one card, an H100 whose fixed readings the tests know. With NVIDIA's header on the include
// path it takes its types and constants from there, and so holds the program's declarations to the real ones.
// NVML_DOUBLE_FAULT is "start" (no driver), "sensors" (none is supported) or "crowd" (100 processes).
#include <stdlib.h>
#include <string.h>

#if __has_include(<nvml.h>)
#include <nvml.h>
#else
typedef int nvmlReturn_t, nvmlTemperatureSensors_t, nvmlTemperatureThresholds_t, nvmlClockType_t;
typedef void* nvmlDevice_t;
typedef struct {
  char busIdLegacy[16];
  unsigned domain, bus, device, pciDeviceId, pciSubSystemId;
  char busId[32];
} nvmlPciInfo_t;
typedef struct {
  unsigned gpu, memory;
} nvmlUtilization_t;
typedef struct {
  unsigned version;
  unsigned long long total, reserved, free, used;
} nvmlMemory_v2_t;
typedef struct {
  unsigned fieldId, scopeId;
  long long timestamp, latencyUsec;
  int valueType, nvmlReturn;
  union {
    double dVal;
    unsigned uiVal;
  } value;
} nvmlFieldValue_t;
typedef struct {
  unsigned pid;
  unsigned long long usedGpuMemory;
  unsigned gpuInstanceId, computeInstanceId;
} nvmlProcessInfo_t;
enum {
  NVML_SUCCESS = 0,
  NVML_ERROR_NOT_SUPPORTED = 3,
  NVML_ERROR_INSUFFICIENT_SIZE = 7,
  NVML_ERROR_DRIVER_NOT_LOADED = 9,
  NVML_VALUE_NOT_AVAILABLE = -1,
  NVML_TEMPERATURE_GPU = 0,
  NVML_TEMPERATURE_THRESHOLD_SLOWDOWN = 1,
  NVML_TEMPERATURE_THRESHOLD_MEM_MAX = 2,
  NVML_CLOCK_GRAPHICS = 0,
  NVML_CLOCK_MEM = 2,
  NVML_FI_DEV_MEMORY_TEMP = 82,
  nvmlMemory_v2 = 0x02000028,
  nvmlClocksEventReasonGpuIdle = 1,
  nvmlClocksEventReasonSwPowerCap = 4,
  nvmlClocksEventReasonSwThermalSlowdown = 0x20,
};
#endif

static int has_fault(const char* name) {
  const char* fault = getenv("NVML_DOUBLE_FAULT");
  return fault != NULL && strcmp(fault, name) == 0;
}

static nvmlReturn_t answer(int is_valid) {
  return is_valid && !has_fault("sensors") ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlInit_v2(void) {
  return has_fault("start") ? NVML_ERROR_DRIVER_NOT_LOADED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 1;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  memset(device, 1, sizeof *device);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t* pci) {
  *pci = (nvmlPciInfo_t){.domain = 1, .bus = 0xAB, .device = 2, .busId = "00000001:AB:02.0"};
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned length) {
  strncpy(name, "NVIDIA H100 80GB HBM3", length);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* load) {
  *load = (nvmlUtilization_t){.gpu = 97, .memory = 40};
  return answer(1);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  memory->total = 80ULL << 30;
  memory->reserved = 1ULL << 30;
  memory->used = 5ULL << 30;
  memory->free = 74ULL << 30;
  return answer(memory->version == nvmlMemory_v2);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned* celsius) {
  *celsius = 61;
  return answer(sensor == NVML_TEMPERATURE_GPU);
}

nvmlReturn_t nvmlDeviceGetTemperatureThreshold(nvmlDevice_t device, nvmlTemperatureThresholds_t kind,
                                               unsigned* celsius) {
  *celsius = kind == NVML_TEMPERATURE_THRESHOLD_SLOWDOWN ? 89 : 95;
  return answer(kind == NVML_TEMPERATURE_THRESHOLD_SLOWDOWN || kind == NVML_TEMPERATURE_THRESHOLD_MEM_MAX);
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t* fields) {
  fields->value.uiVal = 70;
  fields->nvmlReturn = answer(count == 1 && fields->fieldId == NVML_FI_DEV_MEMORY_TEMP);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned* milliwatts) {
  *milliwatts = 650500;
  return answer(1);
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned* milliwatts) {
  *milliwatts = 700000;
  return answer(1);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t kind, unsigned* mhz) {
  *mhz = kind == NVML_CLOCK_MEM ? 2619 : 1980;
  return answer(kind == NVML_CLOCK_MEM || kind == NVML_CLOCK_GRAPHICS);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long* reasons) {
  *reasons = nvmlClocksEventReasonGpuIdle | nvmlClocksEventReasonSwPowerCap | nvmlClocksEventReasonSwThermalSlowdown;
  return answer(1);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* list) {
  const unsigned room = *count;
  *count = has_fault("crowd") ? 100 : 1;
  if (room < *count) return NVML_ERROR_INSUFFICIENT_SIZE;
  for (unsigned i = 0; i < *count; ++i) list[i] = (nvmlProcessInfo_t){.pid = 700 + i, .usedGpuMemory = 4ULL << 30};
  return answer(1);
}

nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* list) {
  *count = 2;
  list[0] = (nvmlProcessInfo_t){.pid = 12, .usedGpuMemory = NVML_VALUE_NOT_AVAILABLE};
  list[1] = (nvmlProcessInfo_t){.pid = 700, .usedGpuMemory = 4ULL << 30};
  return answer(1);
}
