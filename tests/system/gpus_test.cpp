#include "system/gpus.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "support/files.h"

namespace ochre::test {
namespace {

TEST(Gpus, AreTheDisplayAndAcceleratorDevicesOfTwoVendors) {
  const TemporaryFolder root;
  EXPECT_TRUE(present_gpus(root.path()).empty());
  const auto add = [&](const char* address, const char* kind, const char* vendor) {
    const Path device = root / "sys/bus/pci/devices" / address;
    std::filesystem::create_directories(device);
    write_file(device / "class", kind);
    write_file(device / "vendor", vendor);
  };
  add("0000:c1:00.0", "0x120000\n", "0x1002\n");  // Instinct
  add("0000:03:00.0", "0x030000\n", "0x1002\n");  // Radeon
  add("0000:03:00.1", "0x040300\n", "0x1002\n");  // its audio
  add("0000:00:02.0", "0x030000\n", "0x8086\n");
  add("0000:41:00.0", "0x030200\n", "0x10de\n");
  add("0000:42:00.0", "", "junk");
  std::vector<std::pair<std::string, Vendor>> found;
  for (const PresentGpu& gpu : present_gpus(root.path())) found.emplace_back(gpu.address, gpu.vendor);
  EXPECT_EQ(found,
            (decltype(found){
                {"0000:03:00.0", Vendor::amd}, {"0000:41:00.0", Vendor::nvidia}, {"0000:c1:00.0", Vendor::amd}}));
}

TEST(SystemRoot, IsTheRealOneUnlessTheVariableNamesAnother) {
  setenv("OCHRE_SYSROOT", "/described", 1);
  EXPECT_EQ(system_root(), "/described");
  setenv("OCHRE_SYSROOT", "", 1);
  EXPECT_EQ(system_root(), "/");
  unsetenv("OCHRE_SYSROOT");
  EXPECT_EQ(system_root(), "/");
}

}  // namespace
}  // namespace ochre::test
