#pragma once

// The variables that set the double up. They are read at each call, since tests change them in one process.
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ochre::test {

constexpr int most_cards = 8;

struct Card {
  std::string chip;
  size_t bytes;
  std::string address;
  std::string name;
  bool integrated;
};

// HIP_DOUBLE_CARDS is a list of "chip[,MiB[,address[,name[,integrated]]]]" parted by semicolons, to which the runtime's
// own variables apply. Without it there is one card, from HIP_DOUBLE_CHIP and HIP_DOUBLE_MIB.
std::vector<Card> cards();

// The number after the name, or zero, if HIP_DOUBLE_FAULT names this fault:
//   no-device            the runtime finds none
//   wrong-code           every code object is refused
//   out-of-memory:BYTES  a card gives no more than this, whatever it says is free
//   lost:N               the Nth replay of a graph ends all work for good
//   flip:N               from the Nth on, each download has one wrong bit
//   stuck-bit:OFFSET     in each block that is long enough, the lowest bit of this byte is set after every kernel
//   worn:BYTES           once a card holds more than this, its matrix instructions go wrong
// HIP_DOUBLE_FAULTY_CARD limits all but the first to the card of that index.
std::optional<uint64_t> injected(std::string_view fault, int device);

}  // namespace ochre::test
