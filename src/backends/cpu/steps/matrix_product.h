// Float products of two matrices that both come at run time. Operands may have any strides. Columns of the right matrix
// are packed into panels in the scratch memory, and rows of the left are multiplied by them.
#pragma once

#include "backends/cpu/planner.h"

namespace tercel::cpu {

// An operand as a stack of matrices.
class Matrices {
 public:
  // `batch` has the leading axes of the product.
  Matrices(Planner& planner, ir::ValueId id, const Shape& batch, bool depth_last);

  // A row for each row of a left matrix, or for each column of a right one.
  ConstBlock at(const Frame& frame, int64_t stack) const;
  ptrdiff_t depth_stride() const { return depth_stride_; }

 private:
  Operand operand_;
  Shape batch_;
  Ints batch_strides_;
  ptrdiff_t line_stride_ = 0;
  ptrdiff_t depth_stride_ = 0;
};

// True if the node is a MatMul that the kernel can do.
bool suits_matrix_product(Planner& planner, const ir::Node& node);

Shape batch_of(const ir::Call& call);

class MatrixProduct {
 public:
  struct Shapes {
    ptrdiff_t rows;  // the most at a time
    ptrdiff_t columns;
    ptrdiff_t left_depth_stride;
  };
  MatrixProduct(Planner& planner, const ir::Call& call, const Shapes& shapes, ScratchLayout& scratch);

  void pack(const Frame& frame, int64_t stack, Span columns) const;
  // By the columns that were packed last.
  void multiply(const Frame& frame, ConstBlock left, Block output, ptrdiff_t rows, ptrdiff_t columns) const;

 private:
  const Kernels& kernels_;
  Matrices right_;
  std::optional<Operand> bias_;
  ptrdiff_t width_;  // of a panel, in columns
  int64_t panel_bytes_;
  std::vector<std::int32_t> taps_;
  Reserved<> panels_;
  Reserved<ptrdiff_t> input_pixels_;
  Reserved<ptrdiff_t> output_pixels_;
};

}  // namespace tercel::cpu
