#include "weights/factors.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "support/files.h"
#include "weights/random.h"

namespace ochre::test {
namespace {

using Shape = std::vector<int64_t>;

// Decodes an F8_E4M3 matrix of ones whose scale tensor holds 1, 2, 3 and so on. Returns the first weight of each row.
std::vector<float> decode_row_factors(const Shape& matrix_shape, const Shape& scale_shape) {
  constexpr std::byte e4m3_one{0x38};
  const gguf::Tensor matrix{"m.weight", matrix_shape, gguf::find_type("F8_E4M3")};
  const gguf::Tensor scale{"m.scale", scale_shape, gguf::find_type("F32")};
  std::vector<float> scale_values(scale.elements());
  std::iota(scale_values.begin(), scale_values.end(), 1);
  const std::span scale_bytes = std::as_bytes(std::span(scale_values));
  const gguf::File file{.tensors = {tensor_in_memory(scale, {scale_bytes.begin(), scale_bytes.end()}),
                                    tensor_in_memory(matrix, std::vector(matrix.bytes(), e4m3_one))}};
  const std::vector<float> weights = read_floats(with_factors(file, *file.find("m.weight")));
  std::vector<float> row_factors(matrix.rows());
  for (int64_t row = 0; row < matrix.rows(); ++row) row_factors[row] = weights[row * matrix.columns()];
  return row_factors;
}

TEST(ScaleTensors, ApplyPerTensorPerRowAndPerExpert) {
  EXPECT_EQ(decode_row_factors({40, 3}, {1}), (std::vector<float>{1, 1, 1}));
  EXPECT_EQ(decode_row_factors({40, 3}, {3}), (std::vector<float>{1, 2, 3}));
  EXPECT_EQ(decode_row_factors({40, 3, 2}, {1}), (std::vector<float>{1, 1, 1, 1, 1, 1}));
  EXPECT_EQ(decode_row_factors({40, 3, 2}, {2}), (std::vector<float>{1, 1, 1, 2, 2, 2}));
  EXPECT_EQ(decode_row_factors({40, 3, 2}, {3, 2}), (std::vector<float>{1, 2, 3, 4, 5, 6}));
}

TEST(ScaleTensors, MeanOneValuePerExpertWhenRowAndExpertCountsAreEqual) {
  EXPECT_EQ(decode_row_factors({40, 2, 2}, {2}), (std::vector<float>{1, 1, 2, 2}));
}

TEST(ScaleTensors, AreRejectedInAnyOtherShape) {
  // A scale for each block, with as many values as the matrix has rows; and a transposed one.
  EXPECT_TRUE(fails_with("has 4 values in the shape [2, 2]", [] { decode_row_factors({256, 4}, {2, 2}); }));
  EXPECT_TRUE(fails_with("has 6 values in the shape [2, 3]", [] { decode_row_factors({40, 3, 2}, {2, 3}); }));
}

}  // namespace
}  // namespace ochre::test
