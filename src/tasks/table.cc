#include "tasks/table.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/math.h"

namespace tercel::tasks {
namespace {

// The least of type `T` that might stand for `limit` or more.
template <class T>
T stored_limit(const ir::RealNumbers& numbers, float limit) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    return static_cast<T>(std::clamp<float>(std::floor(numbers.stored(limit)), Limits::min(), Limits::max()));
  }
  return limit;
}

// An unsigned integer as wide as `T`, so that comparisons fill whole vectors of them.
template <class T>
using Flag = std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint32_t>;

bool is_grid_of(Size input, int64_t height, int64_t width) {
  // The strides that would give each length, with any rounding.
  const auto apart = [](int64_t length, int64_t cells, int64_t other_length, int64_t other_cells) {
    return length * (other_cells + 1) < other_length * (cells - 1);
  };
  return !apart(input.width, width, input.height, height) && !apart(input.height, height, input.width, width);
}

}  // namespace

std::vector<int> Table::rows_reaching(float limit) const {
  std::vector<int> found;
  numbers->with_stored([&, rows = rows, columns = columns]<class T>(const T* all) {
    const T least = stored_limit<T>(*numbers, limit);
    std::vector<Flag<T>> flags(rows);
    Flag<T>* __restrict reached = flags.data();
    for (int64_t column = 0; row_stride == 1 && column < columns; ++column) {
      const T* stored = all + first + column * column_stride;
      for (int64_t row = 0; row < rows; ++row) reached[row] |= static_cast<Flag<T>>(stored[row] >= least);
    }
    for (int64_t row = 0; row < rows; ++row) {
      const T* stored = all + first + row * row_stride;
      Flag<T> any = reached[row];
      // One of the two strides is 1.
      for (int64_t i = 0, end = row_stride == 1 ? 0 : columns; i < end; ++i)
        any |= static_cast<Flag<T>>(stored[i] >= least);
      if (any != 0) found.push_back(static_cast<int>(row));
    }
  });
  return found;
}

bool Table::reaches(float limit) const {
  const auto row_reaches = [&](int64_t row) { return (*this)(row, best_column(row)) >= limit; };
  return rows > 0 && (row_reaches(rows - 1) || std::ranges::any_of(rows_reaching(limit), row_reaches));
}

int Table::best_column(int64_t row) const {
  return numbers->with_stored([&](const auto* all) {
    const auto* stored = all + first + row * row_stride;
    auto highest = stored[0];
    int best = 0;
    for (int column = 1; column < columns; ++column) {
      if (stored[column * column_stride] > highest) highest = stored[(best = column) * column_stride];
    }
    return best;
  });
}

std::vector<int> Table::best_columns() const {
  std::vector<int> best(rows);
  if (row_stride != 1) {
    for (int64_t row = 0; row < rows; ++row) best[row] = best_column(row);
    return best;
  }
  numbers->with_stored([&, rows = rows]<class T>(const T* all) {
    std::vector<T> highest(all + first, all + first + rows);
    T* __restrict leader = highest.data();
    int* __restrict winner = best.data();
    for (int column = 1; column < columns; ++column) {
      const T* stored = all + first + column * column_stride;
      for (int64_t row = 0; row < rows; ++row) {
        winner[row] = stored[row] > leader[row] ? column : winner[row];
        leader[row] = stored[row] > leader[row] ? stored[row] : leader[row];
      }
    }
  });
  return best;
}

std::vector<float> Table::sample() const {
  std::vector<float> values;
  // An odd step does not stay in one column of a grid whose width is a power of two.
  for (int64_t row = 0; row < rows; row += (rows / 64) | 1) {
    for (int64_t column = 0; column < columns; ++column) values.push_back((*this)(row, column));
  }
  return values;
}

bool Table::holds_logits() const {
  const std::vector<float> values = part(0, std::min<int64_t>(columns, 8)).sample();
  return std::ranges::any_of(values, [](float value) { return value < -0.1F || value > 1.1F; });
}

Output::Output(const Tensor& tensor, const TensorInfo& info)
    : info(info), shape(tensor.shape()), numbers(tensor, {info.name, true, tensor.dtype(), shape, info.quantization}) {
  ir::check_candidate_count(shape);
}

std::optional<Table> Output::table() const {
  const int rank = rank_of(shape);
  if (rank < 2) return Table{&numbers, 0, element_count(shape), 1, 1};
  if (element_count(shape, 0, rank - 2) != 1) return std::nullopt;
  return Table{&numbers, 0, shape[rank - 2], shape[rank - 1], shape[rank - 1]};
}

std::optional<Grid> Output::grid(Size input, bool channels_last) const {
  if (shape.size() != 4 || shape[0] != 1 || element_count(shape) == 0) return std::nullopt;
  if (!info.layout.empty()) {
    channels_last = info.layout == "NHWC";
  } else if (is_grid_of(input, shape[1], shape[2]) != is_grid_of(input, shape[2], shape[3])) {
    channels_last = is_grid_of(input, shape[1], shape[2]);
  }
  const Size size{static_cast<int>(shape[channels_last ? 2 : 3]), static_cast<int>(shape[channels_last ? 1 : 2])};
  const int64_t cells = int64_t{size.width} * size.height;
  return Grid{
      channels_last ? Table{&numbers, 0, cells, shape[3], shape[3]} : Table{&numbers, 0, cells, shape[1], 1, cells},
      size};
}

float sigmoid(float logit) { return 1 / (1 + ScalarMath::exp(-logit)); }

float logit_of(float probability) { return std::log(probability / (1 - probability)); }

}  // namespace tercel::tasks
