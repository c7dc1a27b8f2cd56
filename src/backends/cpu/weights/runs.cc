#include "backends/cpu/weights/runs.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "backends/cpu/kernels/table.h"

namespace tercel::cpu {
namespace {

// Loads are compared in pieces of this many bytes, which compilers turn into vectors.
constexpr std::size_t kLoadPiece = 16;
// For each half lane, the total of its positive weights and then that of its negative ones.
using Load = std::array<std::uint8_t, std::size_t{4} * kMaxPanelChannels>;

void measure_load(const std::int8_t* __restrict row, std::size_t length, std::uint8_t* __restrict load) {
  for (std::size_t i = 0; i < length; i += 2) {
    std::int16_t pair = 0;
    std::memcpy(&pair, row + i, sizeof(pair));
    const auto first = static_cast<std::int16_t>(static_cast<std::int16_t>(pair << 8) >> 8);
    const auto second = static_cast<std::int16_t>(pair >> 8);
    const auto positive =
        static_cast<std::int16_t>(std::max<std::int16_t>(first, 0) + std::max<std::int16_t>(second, 0));
    const auto both = static_cast<std::uint16_t>(positive | (positive - first - second) << 8);
    std::memcpy(load + i, &both, sizeof(both));
  }
}

bool fits_in(const Load& load, const Load& room, std::size_t length) {
  std::array<std::uint8_t, kLoadPiece> excess{};
  for (std::size_t piece = 0; piece < length; piece += kLoadPiece) {
    for (std::size_t i = 0; i < kLoadPiece; ++i)
      excess[i] |= std::max(load[piece + i], room[piece + i]) - room[piece + i];
  }
  return excess == std::array<std::uint8_t, kLoadPiece>{};
}

}  // namespace

// Each row joins the first of a few recent runs that has room for it.
std::vector<RunOrder> arrange_runs(std::span<const std::int8_t> weights, std::size_t row_length) {
  constexpr int kOpenRuns = 6;
  const auto rows = static_cast<int>(weights.size() / row_length);
  std::array<Load, kOpenRuns> rooms;  // NOLINT(*-member-init): run r has room r % kOpenRuns, set when it is opened
  std::vector<int> lengths;
  std::vector<int> run_of(rows);
  Load load{};
  for (int row = 0; row < rows; ++row) {
    measure_load(&weights[row * row_length], row_length, load.data());
    const auto count = static_cast<int>(lengths.size());
    int run = std::max(count - kOpenRuns, 0);
    while (run < count && !fits_in(load, rooms[run % kOpenRuns], row_length)) ++run;
    Load& room = rooms[run % kOpenRuns];
    if (run == count) {
      lengths.push_back(0);
      std::fill_n(room.begin(), row_length, kRunLimit);
    }
    for (std::size_t i = 0; i < row_length; ++i) room[i] -= load[i];
    ++lengths[run];
    run_of[row] = run;
  }

  // A counting sort, by length.
  std::vector<int> starts(std::ranges::max(lengths) + 1);
  for (const int length : lengths) starts[length] += length;
  std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0);
  std::vector<RunOrder> order(rows);
  std::vector<int> places;
  places.reserve(lengths.size());
  for (const int length : lengths) {
    order[places.emplace_back(starts[length])].starts_run = true;
    starts[length] += length;
  }
  for (int row = 0; row < rows; ++row) order[places[run_of[row]]++].row = row;
  return order;
}

}  // namespace tercel::cpu
