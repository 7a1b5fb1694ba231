#pragma once

// Matrices that are made from a file's own as they are read, so that back ends meet one arrangement of each step.
#include <initializer_list>

#include "plan/steps.h"

namespace ochre {

struct RowRange {
  int64_t first;
  int64_t count;
};

// Cuts a matrix into equal groups of rows. The result has the first range of every group, then the next, and so on.
Matrix regrouped(const Matrix& matrix, int groups, std::initializer_list<RowRange> ranges);
// The same for a matrix and its bias.
Project::Part regrouped(const Project::Part& part, int groups, std::initializer_list<RowRange> ranges);
// The even rows if `parity` is 0, and the odd rows if it is 1.
gguf::Tensor select_alternate_rows(const gguf::Tensor& matrix, int parity);
// Of two matrices of one type and width.
Matrix one_after_another(const Matrix& first, const Matrix& second);
// Each matrix of a stack transposed, as F16.
Matrix transposed(const Matrix& stack, int count);

}  // namespace ochre
