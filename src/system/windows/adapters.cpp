#include "system/windows/adapters.h"

#include <dxgi1_4.h>
#include <wrl/client.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <format>

#include "base/shared_library.h"
#include "system/fields.h"
#include "system/windows/kernel_adapter.h"

namespace ochre::system {
namespace {

using Microsoft::WRL::ComPtr;

constexpr UINT amd_id = 0x1002;
constexpr UINT nvidia_id = 0x10DE;

struct Calls {
  HRESULT (*create_factory)(REFIID, void**);
  LONG (*open)(OpenAdapter*);
  LONG (*query)(const AdapterQuery*);
  LONG (*close)(const UINT*);
};

// Empty on a system without graphics, as in a container.
std::optional<Calls> find_calls() {
  const char* named = std::getenv("OCHRE_DXGI_LIBRARY");
  try {
    Calls calls{};
    SharedLibrary({named != nullptr ? named : "dxgi.dll"}, "").bind(calls.create_factory, "CreateDXGIFactory1");
    const SharedLibrary kernel({named != nullptr ? named : "gdi32.dll"}, "");
    kernel.bind(calls.open, "D3DKMTOpenAdapterFromLuid");
    kernel.bind(calls.query, "D3DKMTQueryAdapterInfo");
    kernel.bind(calls.close, "D3DKMTCloseAdapter");
    return calls;
  } catch (const MissingLibrary&) {
    return std::nullopt;
  }
}

// Empty for an adapter that is not on the bus. Remote desktops add such copies of a card.
std::string address_of(const Calls& calls, LUID luid) {
  OpenAdapter opened{luid};
  if (calls.open(&opened) != 0) return "";
  AdapterAddress address{};
  const AdapterQuery query{opened.handle, address_subject, &address, sizeof address};
  const bool is_known = calls.query(&query) == 0 && address.bus <= 0xFF && address.device < 32;
  calls.close(&opened.handle);
  return is_known ? std::format("0000:{:02x}:{:02x}.{:x}", address.bus, address.device, address.function) : "";
}

std::string driver_version_of(IDXGIAdapter1& adapter) {
  LARGE_INTEGER version{};
  if (FAILED(adapter.CheckInterfaceSupport(__uuidof(IDXGIDevice), &version))) return "";
  return std::format("{}.{}.{}.{}", HIWORD(version.HighPart), LOWORD(version.HighPart), HIWORD(version.LowPart),
                     LOWORD(version.LowPart));
}

std::optional<Pool> budget_of(IDXGIAdapter1& adapter) {
  ComPtr<IDXGIAdapter3> newer;
  DXGI_QUERY_VIDEO_MEMORY_INFO memory{};
  if (FAILED(adapter.QueryInterface(IID_PPV_ARGS(newer.GetAddressOf()))) ||
      FAILED(newer->QueryVideoMemoryInfo(0, DXGI_MEMORY_SEGMENT_GROUP_LOCAL, &memory)))
    return std::nullopt;
  return Pool{memory.Budget, memory.CurrentUsage};
}

}  // namespace

std::vector<Adapter> adapters() {
  static const std::optional<Calls> calls = find_calls();
  std::vector<Adapter> found;
  ComPtr<IDXGIFactory1> factory;
  if (!calls || FAILED(calls->create_factory(IID_PPV_ARGS(factory.GetAddressOf())))) return found;
  ComPtr<IDXGIAdapter1> adapter;
  for (UINT index = 0; SUCCEEDED(factory->EnumAdapters1(index, adapter.ReleaseAndGetAddressOf())); ++index) {
    DXGI_ADAPTER_DESC1 facts{};
    if (FAILED(adapter->GetDesc1(&facts)) || (facts.VendorId != amd_id && facts.VendorId != nvidia_id)) continue;
    const std::string address = address_of(*calls, facts.AdapterLuid);
    const auto is_same = [&](const Adapter& other) { return other.place.address == address; };
    if (address.empty() || std::ranges::any_of(found, is_same)) continue;
    found.push_back({.place = {facts.VendorId == amd_id ? Vendor::amd : Vendor::nvidia, address},
                     .luid = std::bit_cast<std::array<uint8_t, 8>>(facts.AdapterLuid),
                     .name = without_controls(Path(facts.Description).string()),
                     .driver_version = driver_version_of(*adapter.Get()),
                     .dedicated_bytes = facts.DedicatedVideoMemory,
                     .shared_bytes = facts.SharedSystemMemory,
                     .budget = budget_of(*adapter.Get())});
  }
  std::ranges::sort(found, {}, [](const Adapter& each) { return each.place.address; });
  return found;
}

std::optional<Adapter> adapter_at(const std::string& pci_address) {
  for (const Adapter& adapter : adapters()) {
    if (adapter.place.address == pci_address) return adapter;
  }
  return std::nullopt;
}

}  // namespace ochre::system
