// Compiles only if our declarations of HIP agree with AMD's headers. test_hip.py compiles it.
#include <hip/hip_runtime_api.h>

#include <cstddef>
#include <string_view>
#include <type_traits>

#include "backends/gpu/driver/hip.h"
#include "backends/gpu/driver/library.h"

namespace ochre::gpu {

// A type as we spell it: enumerations are ints and handles are void*. Version 7 added const to some pointers.
template <class T>
struct Plain : std::type_identity<T> {};
template <class T>
using plain = Plain<std::remove_const_t<T>>::type;

template <class T>
  requires(std::is_enum_v<T> && sizeof(T) == sizeof(int))
struct Plain<T> : std::type_identity<int> {};
template <class T>
  requires(std::is_class_v<T> && !requires { sizeof(T); })
struct Plain<T> : std::type_identity<void> {};
template <>
struct Plain<hipDeviceProp_tR0600> : std::type_identity<HipProperties> {};
template <class T>
struct Plain<T*> : std::type_identity<plain<T>*> {};
template <class Result, class... Arguments>
struct Plain<Result(Arguments...)> : std::type_identity<plain<Result>(plain<Arguments>...)> {};

// A header renames a function with a macro when its meaning changes, and the old symbol stays in the library.
#define EXPANDED(name) #name
#define CHECK(type, member, hip, symbol)                                                                  \
  static_assert(std::is_same_v<plain<decltype(type::member)>, plain<decltype(&hip)>>, symbol " differs"); \
  static_assert(std::string_view(symbol) == EXPANDED(hip), symbol " was renamed");
#define CHECK_DRIVER(member, hip, cuda) CHECK(Driver, member, hip, #hip)
#define CHECK_DEVICE(member, hip) CHECK(HipDeviceCalls, member, hip, #hip)
OCHRE_DRIVER_FUNCTIONS(CHECK_DRIVER)
OCHRE_HIP_DEVICE_CALLS(CHECK_DEVICE)

static_assert(sizeof(HipProperties) == sizeof(hipDeviceProp_tR0600));
static_assert(alignof(HipProperties) == alignof(hipDeviceProp_tR0600));
static_assert(offsetof(HipProperties, integrated) == offsetof(hipDeviceProp_tR0600, integrated));
static_assert(offsetof(HipProperties, target) == offsetof(hipDeviceProp_tR0600, gcnArchName));
static_assert(sizeof(HipProperties::target) == sizeof(hipDeviceProp_tR0600::gcnArchName));

static_assert(hipSuccess == 0);
static_assert(hipHostMallocDefault == 0);

}  // namespace ochre::gpu
