// What planning knows of the processor, and how it cuts work into tiles.
#pragma once

#include "backends/cpu/kernels/table.h"

namespace tercel::cpu {

struct Machine {
  const Kernels& kernels;
  int threads = 1;
  int64_t level1_bytes = 0;  // of data cache
  int64_t level2_bytes = 0;
  bool uses_bfloats = false;  // for dense float layers

  // How many tiles to make of work that takes `cycles`, if it can be cut into no more than `most`.
  int64_t tiles_for(double cycles, int64_t most) const;
};

Machine describe_machine(const Kernels& kernels, int threads);

// About 100 microseconds.
inline constexpr double kTileCycles = 300'000;

// For each byte of a tensor that does not fit the second-level cache.
inline constexpr double kMemoryCycles = 0.12;

// [first, first + count)
struct Span {
  ptrdiff_t first = 0;
  ptrdiff_t count = 0;

  ptrdiff_t end() const { return first + count; }
};

// `total` things in `parts` spans, which start at multiples of `unit` and are as even as that allows. None is empty.
class Partition {
 public:
  Partition() = default;
  Partition(int64_t total, int64_t parts, int64_t unit = 1)
      : total_(total),
        unit_(unit),
        units_(divide_up(total, unit)),
        parts_(std::max<int64_t>(std::min(parts, units_), 1)) {}

  int64_t parts() const { return parts_; }
  ptrdiff_t longest() const { return std::min(divide_up(units_, parts_) * unit_, total_); }
  Span operator[](int64_t part) const {
    const int64_t first = start(part);
    return {static_cast<ptrdiff_t>(first), static_cast<ptrdiff_t>(start(part + 1) - first)};
  }

 private:
  int64_t start(int64_t part) const {
    return std::min((units_ / parts_ * part + std::min(part, units_ % parts_)) * unit_, total_);
  }

  int64_t total_ = 0;
  int64_t unit_ = 1;
  int64_t units_ = 0;
  int64_t parts_ = 1;
};

}  // namespace tercel::cpu
