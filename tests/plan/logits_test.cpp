#include "plan/logits.h"

#include <gtest/gtest.h>

namespace ochre {
namespace {

using Floats = std::vector<float>;

TEST(Logits, NeighbouringRowsAreNotCopied) {
  const Floats lender = {1, 2, 3, 4, 5, 6};
  Logits logits;
  logits.borrow(std::span(lender).first(2));
  logits.borrow(std::span(lender).subspan(2, 2));
  EXPECT_EQ(logits.begin(), lender.data());
  EXPECT_EQ(logits, (Floats{1, 2, 3, 4}));
}

TEST(Logits, AGapACopyAndKeepingAllOutliveTheLoan) {
  Floats lender = {1, 2, 3};
  Logits gapped;
  gapped.borrow(std::span(lender).first(1));
  gapped.borrow(std::span(lender).last(1));
  Logits kept;
  kept.borrow(lender);
  const Logits copy = kept;
  kept.keep();
  lender.assign(3, 0);
  EXPECT_EQ(gapped, (Floats{1, 3}));
  EXPECT_EQ(copy, (Floats{1, 2, 3}));
  EXPECT_EQ(kept, copy);
}

}  // namespace
}  // namespace ochre
