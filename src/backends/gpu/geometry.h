#pragma once

#include <compare>
#include <map>
#include <string>
#include <string_view>

#include "base/file.h"
#include "weights/layout.h"

namespace ochre::gpu {

// One launch of a decode product. `rows` counts all of its matrices.
struct ProductShape {
  LayoutId layout;
  int rows;
  int columns;

  auto operator<=>(const ProductShape&) const = default;
};

// How a product's work is dealt to threads. No choice changes a bit of the result; `partition.h` has those that would.
struct ProductGeometry {
  int dot_rounds;        // strands that each run of 32 threads takes in turn: 1 to 16
  int tile_threads;      // in a workgroup of the tile kernel, at most: whole waves, from 64 to 512
  int least_tile_slots;  // from this many rows on, the tile kernel runs in place of the dot kernel: 1 to 17

  bool operator==(const ProductGeometry&) const = default;
};

// The built-in table for one family, under any choices that were measured on the card.
class Geometry {
 public:
  explicit Geometry(std::string_view family) : family_(family) {}

  // Also remembers the shape, so that `shapes` lists what a model uses.
  const ProductGeometry& of(const ProductShape& shape);
  // Up to this many rows take tiles four at a time. That repeats the matrix instructions, but scales fewer sums.
  int most_few_slots() const;
  // That run workgroups. For AMD it is a middling card's count.
  int processors() const;
  // Whether the dot kernel's workgroups, with so many runs of 32 threads each, all start at once.
  bool has_room(int groups, int runs) const;
  void choose(const ProductShape& shape, const ProductGeometry& geometry);
  const std::map<ProductShape, ProductGeometry>& shapes() const { return used_; }
  // Changes with each choice. Launches recorded under another revision are stale.
  int revision() const { return revision_; }

  // A file that does not exist has no choices. Saving keeps the loaded choices for other models' shapes.
  void load(const Path& path);
  void save(const Path& path) const;

 private:
  std::string family_;
  std::map<ProductShape, ProductGeometry> chosen_;
  std::map<ProductShape, ProductGeometry> used_;
  int revision_ = 0;
};

}  // namespace ochre::gpu
