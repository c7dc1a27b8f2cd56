// Cuts a loop nest into tiles.
#pragma once

#include "backends/cpu/step.h"
#include "base/strided.h"

namespace tercel::cpu {

// A tile is several whole blocks of the nest, or some rows of one, or a part of one row.
template <std::size_t N>
class TiledNest {
 public:
  TiledNest(const Machine& machine, LoopNest<N> nest, double cycles_per_element) : nest_(std::move(nest)) {
    const int64_t blocks = nest_.block_count();
    const int64_t rows = nest_.rows().length;
    const int64_t columns = nest_.columns().length;
    const int64_t tiles =
        machine.tiles_for(static_cast<double>(blocks * rows * columns) * cycles_per_element, blocks * rows * columns);
    constexpr int64_t kSquare = 16;  // keeps vectors whole, in a transposition too
    blocks_ = Partition(blocks, tiles);
    rows_ = Partition(rows, divide_up(tiles, blocks_.parts()), rows > 4 * kSquare ? kSquare : 1);
    columns_ = Partition(columns, divide_up(tiles, blocks_.parts() * rows_.parts()), 4 * kSquare);
  }

  int64_t tiles() const { return blocks_.parts() * rows_.parts() * columns_.parts(); }

  // Calls `body(blocks, rows, columns)` for each piece of the tile, with a block in each of the arrays that start at
  // `bases`.
  template <class Body>
  void for_each_piece(int64_t tile, const std::array<byte*, N>& bases, const Body& body) const {
    const Span columns = columns_[tile % columns_.parts()];
    const Span rows = rows_[tile / columns_.parts() % rows_.parts()];
    const Span blocks = blocks_[tile / columns_.parts() / rows_.parts()];
    for (int64_t block = blocks.first; block < blocks.end(); ++block) {
      const auto offsets = nest_.block_offsets(block);
      std::array<Block, N> pieces;
      for (std::size_t n = 0; n < N; ++n) {
        const auto down = static_cast<ptrdiff_t>(nest_.rows().strides[n]);
        const auto across = static_cast<ptrdiff_t>(nest_.columns().strides[n]);
        pieces[n] = {bases[n] + offsets[n] + rows.first * down + columns.first * across, down, across};
      }
      body(pieces, rows.count, columns.count);
    }
  }

 private:
  LoopNest<N> nest_;
  Partition blocks_;
  Partition rows_;
  Partition columns_;
};

}  // namespace tercel::cpu
