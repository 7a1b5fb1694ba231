#pragma once

#include <stdint.h>

// The test double defines these first, to compile the kernels for the host.
#ifndef DEVICE
#define DEVICE __attribute__((device, always_inline)) inline
#define DEVICE_DATA __attribute__((device)) const
#define SHARED_STORAGE(type, name) __attribute__((shared)) type name
#define KERNEL(name, Arguments, threads, resident_groups)   \
  extern "C" __attribute__((global)) LAUNCH_LIMITS(threads, \
                                                   resident_groups) void ROUTED(name)(const Arguments arguments)
#endif

#ifdef OCHRE_PORTABLE
#define ROUTED(name) name##_portable
#else
#define ROUTED(name) name
#endif

namespace ochre::gpu {

template <class T, int count>
using Vector = T __attribute__((ext_vector_type(count)));

using Half = _Float16;
using HalfPair = Vector<Half, 2>;
using Octet = Vector<Half, 8>;
using Piece = Vector<uint32_t, 4>;
using QuadPair = Vector<uint32_t, 2>;

// Four neighbours, paired as masks take them out of a word of bytes.
struct HalfQuad {
  HalfPair even;
  HalfPair odd;

  DEVICE Half operator[](int index) const { return (index % 2 == 0 ? even : odd)[index / 2]; }
};

template <class To, class From>
DEVICE To as(const From& from) {
  return __builtin_bit_cast(To, from);
}

template <class T>
DEVICE T least(T a, T b) {
  return a < b ? a : b;
}

DEVICE float fused(float a, float b, float c) {
  return __builtin_fmaf(a, b, c);
}

DEVICE HalfPair half_pair(float first, float second) {
  return __builtin_convertvector(Vector<float, 2>{first, second}, HalfPair);
}

}  // namespace ochre::gpu
