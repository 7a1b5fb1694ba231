#pragma once

#include <windows.h>

// Three calls of gdi32.dll that give an adapter's place on the bus. These follow d3dkmthk.h, which MinGW lacks.
namespace ochre::system {

struct OpenAdapter {  // for D3DKMTOpenAdapterFromLuid
  LUID luid;
  UINT handle;
};

struct AdapterQuery {  // for D3DKMTQueryAdapterInfo
  UINT handle;
  UINT subject;
  void* answer;
  UINT answer_bytes;
};

constexpr UINT address_subject = 6;

struct AdapterAddress {
  UINT bus, device, function;
};

}  // namespace ochre::system
