#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <ostream>
#include <string>

#include "base/thread_pool.h"
#include "plan/backend.h"

namespace ochre::test {

struct BackendUnderTest {
  std::string name;
  // Returns null if the device is absent, which skips the test.
  std::function<std::unique_ptr<Backend>(const Plan&, const Capacity&, ThreadPool&)> make;
  // The formats to cover; empty for all.
  std::vector<std::string> formats;
  // An emulated device: long sequences are cut short.
  bool slow = false;

  friend void PrintTo(const BackendUnderTest& backend, std::ostream* out) { *out << backend.name; }
};

// The one suite that holds every back end to the reference. Link ochre_conformance, and then:
//   INSTANTIATE_TEST_SUITE_P(Cpu, Conformance, testing::ValuesIn(backends), testing::PrintToStringParamName());
class Conformance : public ::testing::TestWithParam<BackendUnderTest> {};

}  // namespace ochre::test
