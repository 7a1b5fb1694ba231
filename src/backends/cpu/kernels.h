#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "backends/cpu/tiles.h"
#include "plan/backend.h"
#include "plan/plan.h"

// What the back end asks of an instruction set. The kernels of one set round alike for any number of rows or queries.
namespace ochre::cpu {

// A strip of one row's activations, prepared for one integer layout.
struct IntegerStrip {
  int8_t codes[strip_columns];
  float scale;  // of the integer sums
  // What the layout's zero point or minimum needs.
  union {
    int32_t offsets[2];  // to add to each group's integer sum
    float start;         // with shared nibbles, in a span's first strip: to add to the span's sum
    float sums[2];       // with minimums: of each group's rounded activations
  };
};

struct FloatStrip {
  float values[strip_columns];
};

constexpr size_t strip_bytes(LayoutId id) {
  return layout_of(id).is_integer() ? sizeof(IntegerStrip) : sizeof(FloatStrip);
}

// Rows of a batch are multiplied in blocks. A block holds the first strip of each of its rows, then the second, and so
// on, so that a product reads it as one stream.
struct ProductKernels {
  static constexpr int most_rows = 6;

  // Norms a row and writes its strips, `block_rows` strips apart.
  void (*prepare)(const float* row, int columns, const Norm& norm, std::byte* strips, int block_rows);
  // multiply[n - 1] takes a block of n rows, and writes sums[n][tile_rows]. The caller will read on up to `end`.
  void (*multiply[most_rows])(const uint8_t* tile, const uint8_t* end, const std::byte* block, int columns,
                              float* sums);
};

// Where the sums of one tile and one block go.
struct Destination {
  Combine combine;
  Gating gating;
  const float* biases[2];  // of each part, at the tile's first row; may be null
  float* output;
  size_t stride;  // between rows of the batch
  int width;      // the tile's rows, less its padding
};

// Attention takes a softmax over each segment of absolute positions, and merges the segments in order.
constexpr int segment_pages = 4;
constexpr int segment_positions = segment_pages * page_positions;

// A page of one head's keys, or of its values, in an order that only the kernels know.
struct PageFormat {
  CacheType type;
  int size;
  bool holds_keys;

  int64_t bytes() const { return int64_t{page_positions} * cached_bytes(type, size); }
};
// Kernels may read, and ignore, this many bytes after a page.
constexpr int cache_overread = 64;

struct alignas(64) Head {
  float values[largest_head];
};

// A query's attention to some segments, before the division by `total`.
struct Attended : Head {
  float peak;   // the largest score
  float total;  // of exp(score - peak)
};

// Pages of halves.
struct Segment {
  const uint16_t* keys[segment_pages];
  const uint16_t* values[segment_pages];
  int key_size;
  int value_size;
};

// The positions of a segment that a query sees.
struct Reach {
  int first;
  int end;
};

struct Kernels {
  const char* name;
  int tile_rows;
  int block_rows;
  ProductKernels products[static_cast<int>(LayoutId::count)];
  // With Combine::gate, `second` holds the sums of part 1, if there is one.
  void (*finish)(const float* first, const float* second, int rows, const Destination& to);
  void (*blend)(const Blend& step, const float* from, float* to);
  void (*hadamard)(const Hadamard& step, const float* from, float* to);

  // Norms the end of a head, scales it, and rotates it by the factors of its position unless they are null.
  void (*prepare_head)(const float* head, int size, const Norm& norm, float scale, const Rotation& rotation,
                       const float* factors, Head& into);
  void (*store_head)(const float* head, const PageFormat& format, uint8_t* page, int slot);
  // These make the first positions of a page of halves: from a quantised page, and from the ends of latent keys.
  void (*widen_page)(const uint8_t* page, const PageFormat& format, int positions, uint16_t* into);
  void (*values_from_keys)(const uint16_t* keys, int key_size, int size, int positions, uint16_t* into);
  // From one query to the next, neither bound falls. Ends are positive. A query may see nothing.
  void (*attend)(const Segment& segment, const Head* queries, const Reach* reaches, int count, Attended* into);

  // Takes one value head over one row, in place.
  void (*advance_head)(const DeltaNet& net, int head, const float* input, float* state, float* output);
};

extern const Kernels baseline_kernels;
extern const Kernels avx2_kernels;
extern const Kernels avx512_kernels;
extern const Kernels avx512_vnni_kernels;

// `target` is one of `targets()`, or empty for the fastest.
const Kernels& kernels_for(std::string_view target);

}  // namespace ochre::cpu
