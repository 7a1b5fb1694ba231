// A stand-in for dxgi.dll and for the kernel's calls. DXGI_DOUBLE_CARDS lists the adapters, each as five numbers:
// its vendor, its bus, and in MiB its memory, the budget and this process's use.
#define CINTERFACE
#include <dxgi1_4.h>

#include <cstdint>
#include <cstdlib>
#include <cwchar>
#include <sstream>
#include <vector>

#include "system/windows/kernel_adapter.h"

namespace {

using namespace ochre::system;

struct Card : IDXGIAdapter3 {
  UINT vendor, bus;
  uint64_t memory, budget, used;
};

std::vector<Card>& cards();

IDXGIAdapter3Vtbl adapter_calls = {
    .QueryInterface =
        [](IDXGIAdapter3* self, REFIID, void** result) {
          *result = self;
          return S_OK;
        },
    .Release = [](IDXGIAdapter3*) { return 1UL; },
    .CheckInterfaceSupport =
        [](IDXGIAdapter3*, REFGUID, LARGE_INTEGER* version) {
          version->QuadPart = 32LL << 48 | 21025LL << 16 | 1024;
          return S_OK;
        },
    .GetDesc1 =
        [](IDXGIAdapter3* self, DXGI_ADAPTER_DESC1* facts) {
          const Card* card = static_cast<Card*>(self);
          *facts = {.VendorId = card->vendor,
                    .DedicatedVideoMemory = card->memory << 20,
                    .AdapterLuid = {static_cast<DWORD>(card - cards().data()), 0}};
          std::wcscpy(facts->Description, L"Radeon\u2122 double");
          return S_OK;
        },
    .QueryVideoMemoryInfo =
        [](IDXGIAdapter3* self, UINT, DXGI_MEMORY_SEGMENT_GROUP group, DXGI_QUERY_VIDEO_MEMORY_INFO* memory) {
          *memory = {static_cast<Card*>(self)->budget << 20, static_cast<Card*>(self)->used << 20};
          return group == DXGI_MEMORY_SEGMENT_GROUP_LOCAL ? S_OK : E_INVALIDARG;
        }};

std::vector<Card>& cards() {
  static std::vector<Card> all = [] {
    std::vector<Card> listed;
    const char* list = std::getenv("DXGI_DOUBLE_CARDS");
    std::istringstream words(list != nullptr ? list : "");
    for (Card card{{&adapter_calls}}; words >> card.vendor >> card.bus >> card.memory >> card.budget >> card.used;)
      listed.push_back(card);
    return listed;
  }();
  return all;
}

IDXGIFactory1Vtbl factory_calls = {.Release = [](IDXGIFactory1*) { return 1UL; },
                                   .EnumAdapters1 =
                                       [](IDXGIFactory1*, UINT index, IDXGIAdapter1** adapter) {
                                         if (index >= cards().size()) return DXGI_ERROR_NOT_FOUND;
                                         *adapter = reinterpret_cast<IDXGIAdapter1*>(&cards()[index]);
                                         return S_OK;
                                       }};
IDXGIFactory1 factory = {&factory_calls};

}  // namespace

extern "C" {

__declspec(dllexport) HRESULT CreateDXGIFactory1(REFIID, void** result) {
  *result = &factory;
  return S_OK;
}

__declspec(dllexport) LONG D3DKMTOpenAdapterFromLuid(OpenAdapter* request) {
  request->handle = request->luid.LowPart;
  return 0;
}

__declspec(dllexport) LONG D3DKMTQueryAdapterInfo(const AdapterQuery* query) {
  if (query->subject != address_subject || query->answer_bytes != sizeof(AdapterAddress)) return -1;
  *static_cast<AdapterAddress*>(query->answer) = {cards().at(query->handle).bus, 0, 0};
  return 0;
}

__declspec(dllexport) LONG D3DKMTCloseAdapter(const UINT*) {
  return 0;
}
}
