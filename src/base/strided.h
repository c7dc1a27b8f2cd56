// Walking several strided arrays of one shape together, and copying between two.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "base/shape.h"

namespace tercel {

// A loop nest over `N` arrays, with no axis of length 1, and with neighbours merged wherever every array allows it.
// It is padded in front to two axes, so that the innermost work is always a block of rows and columns.
template <std::size_t N>
struct LoopNest {
  using Offsets = std::array<int64_t, N>;
  struct Axis {
    int64_t length = 1;
    Offsets strides{};
  };
  std::vector<Axis> axes;

  LoopNest(const Shape& shape, const std::array<Ints, N>& strides) {
    for (std::size_t i = 0; i < shape.size(); ++i) {
      if (shape[i] == 1) continue;
      Axis axis{shape[i]};
      bool merges = !axes.empty();
      for (std::size_t n = 0; n < N; ++n) {
        axis.strides[n] = strides[n][i];
        merges = merges && axes.back().strides[n] == strides[n][i] * shape[i];
      }
      if (merges) {
        axes.back() = {axes.back().length * shape[i], axis.strides};
      } else {
        axes.push_back(axis);
      }
    }
    while (axes.size() < 2) axes.insert(axes.begin(), Axis{});
  }

  const Axis& columns() const { return axes.back(); }
  const Axis& rows() const { return axes[axes.size() - 2]; }

  int64_t block_count() const {
    int64_t count = 1;
    for (std::size_t i = 0; i + 2 < axes.size(); ++i) count *= axes[i].length;
    return count;
  }

  // Where block number `block` starts in each array.
  Offsets block_offsets(int64_t block) const {
    Offsets offsets{};
    for (std::size_t i = axes.size() - 2; i-- > 0;) {
      for (std::size_t n = 0; n < N; ++n) offsets[n] += block % axes[i].length * axes[i].strides[n];
      block /= axes[i].length;
    }
    return offsets;
  }
};

// Rows and columns somewhere in memory. Strides are in bytes.
template <class Byte>
struct BasicBlock {
  Byte* data = nullptr;
  std::ptrdiff_t row_stride = 0;
  std::ptrdiff_t column_stride = 0;

  operator BasicBlock<const Byte>() const { return {data, row_stride, column_stride}; }  // NOLINT(*-explicit-*)
};
using Block = BasicBlock<std::byte>;
using ConstBlock = BasicBlock<const std::byte>;

void copy_block(ConstBlock source, Block target, std::ptrdiff_t rows, std::ptrdiff_t columns, std::size_t element_size);

// Copies an array of `shape`, with no need for alignment. Strides are in bytes.
void copy_strided(const void* source, const Ints& source_strides, void* target, const Ints& target_strides,
                  const Shape& shape, std::size_t element_size);

}  // namespace tercel
