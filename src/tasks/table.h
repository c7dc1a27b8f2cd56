// A model's outputs, seen as rows and columns of real numbers whatever their type and layout.
#pragma once

#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "graph/operators/detection.h"
#include "tercel/model.h"

namespace tercel::tasks {

// A view. Numbers are dequantized as they are read.
struct Table {
  const ir::RealNumbers* numbers = nullptr;
  int64_t first = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  float operator()(int64_t row, int64_t column = 0) const {
    return (*numbers)[first + row * row_stride + column * column_stride];
  }
  // The four numbers from `column` on.
  ir::Corners four(int64_t row, int64_t column = 0) const {
    return {(*this)(row, column), (*this)(row, column + 1), (*this)(row, column + 2), (*this)(row, column + 3)};
  }
  Table part(int64_t column, int64_t count) const {
    return {numbers, first + column * column_stride, rows, count, row_stride, column_stride};
  }
  Table from(int64_t column) const { return part(column, columns - column); }
  Table transposed() const { return {numbers, first, columns, rows, column_stride, row_stride}; }

  // The rows in which a number is at least `limit`, and perhaps a few more. Nothing is dequantized.
  std::vector<int> rows_reaching(float limit) const;
  bool reaches(float limit) const;
  // For each row, the first column that has its highest number.
  std::vector<int> best_columns() const;
  int best_column(int64_t row) const;
  // All numbers of about 64 rows, evenly spread from the first on.
  std::vector<float> sample() const;
  // True if the sample leaves 0..1, as the logits for a picture's background always do.
  bool holds_logits() const;
};

// A table with a row for each cell, from the top left on.
struct Grid {
  Table table;
  Size size;
};

struct Output {
  Output(const Tensor& tensor, const TensorInfo& info);

  // With the last axis as columns, if all axes but the last two have length 1. A list is one column.
  std::optional<Table> table() const;
  // Of four axes. `channels_last` counts where the model does not show the layout.
  std::optional<Grid> grid(Size input, bool channels_last) const;

  const TensorInfo& info;
  Shape shape;
  ir::RealNumbers numbers;
};

// Keeps the `count` items whose `key` is highest, highest first. Of equal ones, the earlier comes first.
template <class Item, class Key>
void keep_highest(std::vector<Item>& items, Key key, std::size_t count = std::numeric_limits<std::size_t>::max()) {
  std::multimap<double, Item, std::greater<>> ranked;
  for (Item& item : items) {
    const auto rank = static_cast<double>(std::invoke(key, item));
    ranked.emplace(rank, std::move(item));
  }
  items.clear();
  for (auto entry = ranked.begin(); entry != ranked.end() && items.size() < count; ++entry)
    items.push_back(std::move(entry->second));
}

float sigmoid(float logit);
float logit_of(float probability);

}  // namespace tercel::tasks
