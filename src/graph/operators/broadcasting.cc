#include "graph/operators/broadcasting.h"

#include "base/strided.h"

namespace tercel::ir {
namespace {

constexpr int64_t kPieceElements = 512;
using PieceBuffer = std::array<std::uint64_t, kPieceElements>;

// Gives rows and columns of one operand as a dense array of the loop's type.
class PieceReader {
 public:
  // Strides count elements.
  PieceReader(const Operand& operand, int64_t row_stride, int64_t column_stride)
      : operand_(operand),
        size_(static_cast<int64_t>(size_of(operand.tensor.dtype()))),
        row_stride_(row_stride),
        column_stride_(column_stride) {}

  const void* read(int64_t block_offset, int64_t row, int64_t column, int64_t rows, int64_t columns) {
    const int64_t offset = block_offset + row * row_stride_ + column * column_stride_;
    if (const std::array piece = {offset, rows, columns}; std::exchange(last_piece_, piece) == piece) return dense_;
    const std::byte* first = bytes_of(operand_.tensor) + offset * size_;
    dense_ = first;
    if (column_stride_ != 1 || (rows > 1 && row_stride_ != columns)) {
      const auto in_bytes = [&](int64_t stride) { return static_cast<std::ptrdiff_t>(stride * size_); };
      copy_block({first, in_bytes(row_stride_), in_bytes(column_stride_)},
                 {reinterpret_cast<std::byte*>(gathered_.data()), in_bytes(columns), in_bytes(1)}, rows, columns,
                 size_);
      dense_ = gathered_.data();
    }
    if (operand_.tensor.dtype() != operand_.dtype) {
      convert(dense_, operand_.tensor.dtype(), converted_.data(), operand_.dtype, rows * columns);
      dense_ = converted_.data();
    }
    return dense_;
  }

 private:
  const Operand& operand_;
  int64_t size_;
  int64_t row_stride_;
  int64_t column_stride_;
  std::array<int64_t, 3> last_piece_{};  // a broadcast operand gives the same one again and again
  const void* dense_ = nullptr;
  PieceBuffer gathered_{};
  PieceBuffer converted_{};
};

}  // namespace

void run_broadcast(const std::vector<Operand>& operands, Tensor& output, DType result_dtype, const DenseLoop& loop) {
  std::array<Ints, kMaxOperands> strides;
  for (std::size_t i = 0; i < kMaxOperands; ++i) {
    strides[i] = broadcast_strides(i < operands.size() ? operands[i].tensor.shape() : Shape{}, output.shape());
  }
  const LoopNest<kMaxOperands> nest(output.shape(), strides);
  std::vector<PieceReader> readers;
  readers.reserve(operands.size());
  for (std::size_t i = 0; i < operands.size(); ++i) {
    readers.emplace_back(operands[i], nest.rows().strides[i], nest.columns().strides[i]);
  }
  const int64_t most_rows = std::max<int64_t>(kPieceElements / nest.columns().length, 1);
  const bool converts = result_dtype != output.dtype();
  const auto size = static_cast<int64_t>(size_of(output.dtype()));
  PieceBuffer results{};
  std::array<const void*, kMaxOperands> pieces{};
  std::byte* next = bytes_of(output);
  for (int64_t block = 0, blocks = nest.block_count(); block < blocks; ++block) {
    const auto offsets = nest.block_offsets(block);
    for (int64_t row = 0; row < nest.rows().length; row += most_rows) {
      for (int64_t column = 0; column < nest.columns().length; column += kPieceElements) {
        const int64_t rows = std::min(most_rows, nest.rows().length - row);
        const int64_t columns = std::min(kPieceElements, nest.columns().length - column);
        for (std::size_t i = 0; i < readers.size(); ++i) {
          pieces[i] = readers[i].read(offsets[i], row, column, rows, columns);
        }
        loop(pieces, converts ? static_cast<void*>(results.data()) : next, rows * columns);
        if (converts) convert(results.data(), result_dtype, next, output.dtype(), rows * columns);
        next += rows * columns * size;
      }
    }
  }
}

Operator pair_operator(std::string_view name, decltype(Operator::evaluate) evaluate) {
  return {.name = name,
          .kind = Kind::kElementwise,
          .min_inputs = 2,
          .max_inputs = 2,
          .infer =
              [](const Call& call) {
                call.expect_same_dtype(0, 1);
                return Types{{call.dtype(), broadcast(call.shape(0), call.shape(1))}};
              },
          .evaluate = std::move(evaluate)};
}

}  // namespace tercel::ir
