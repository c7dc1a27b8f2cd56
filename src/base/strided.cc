#include "base/strided.h"

#include <cstring>

namespace tercel {
namespace {

// Works in squares, so that a transposition uses each cache line whole on both sides.
template <std::size_t kSize>
void copy_elements(ConstBlock source, Block target, std::ptrdiff_t rows, std::ptrdiff_t columns) {
  constexpr std::ptrdiff_t kSide = 64;
  if (columns < std::min<std::ptrdiff_t>(rows, 8)) {  // keep the inner loop long
    std::swap(rows, columns);
    std::swap(source.row_stride, source.column_stride);
    std::swap(target.row_stride, target.column_stride);
  }
  for (std::ptrdiff_t top = 0; top < rows; top += kSide) {
    for (std::ptrdiff_t left = 0; left < columns; left += kSide) {
      for (std::ptrdiff_t row = top; row < std::min(rows, top + kSide); ++row) {
        const std::byte* from = source.data + row * source.row_stride;
        std::byte* to = target.data + row * target.row_stride;
        for (std::ptrdiff_t column = left; column < std::min(columns, left + kSide); ++column) {
          std::memcpy(to + column * target.column_stride, from + column * source.column_stride, kSize);
        }
      }
    }
  }
}

}  // namespace

void copy_block(ConstBlock source, Block target, std::ptrdiff_t rows, std::ptrdiff_t columns,
                std::size_t element_size) {
  const auto size = static_cast<std::ptrdiff_t>(element_size);
  if (source.column_stride == size && target.column_stride == size && columns * size >= 16) {
    for (std::ptrdiff_t row = 0; row < rows; ++row) {
      std::memcpy(target.data + row * target.row_stride, source.data + row * source.row_stride, columns * size);
    }
    return;
  }
  switch (element_size) {
    case 1: copy_elements<1>(source, target, rows, columns); break;
    case 2: copy_elements<2>(source, target, rows, columns); break;
    case 4: copy_elements<4>(source, target, rows, columns); break;
    default: copy_elements<8>(source, target, rows, columns);
  }
}

void copy_strided(const void* source, const Ints& source_strides, void* target, const Ints& target_strides,
                  const Shape& shape, std::size_t element_size) {
  if (element_count(shape) == 0) return;
  const LoopNest<2> nest(shape, {source_strides, target_strides});
  const auto block = [&]<class Byte>(Byte* data, std::size_t n) {
    return BasicBlock<Byte>{data, static_cast<std::ptrdiff_t>(nest.rows().strides[n]),
                            static_cast<std::ptrdiff_t>(nest.columns().strides[n])};
  };
  for (int64_t i = 0, count = nest.block_count(); i < count; ++i) {
    const auto [from, to] = nest.block_offsets(i);
    copy_block(block(static_cast<const std::byte*>(source) + from, 0), block(static_cast<std::byte*>(target) + to, 1),
               nest.rows().length, nest.columns().length, element_size);
  }
}

}  // namespace tercel
