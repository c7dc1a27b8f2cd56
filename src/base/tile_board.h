// Hands out the tiles of one run to the threads that work on it, without a lock.
//
// Each step's tiles are split into one range for each slot. A thread takes its own range from the front, so from step
// to step it gets the same part of the picture, which is still in its core's cache. Then it takes from the others.
//
//   slot 0 --> . . . . . <-- slot 1, once it has run out     slot 1 --> . . . . . <-- slot 0
//
// A step is over when `finished` reaches its end. A thread adds to that only when it runs out of tiles, so a step
// whose ranges take equally long moves a few cache lines in all.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/memory.h"

namespace tercel {

class TileBoard {
 public:
  // `step_ends` is as in Work, and its last entry is below 2^31.
  TileBoard(std::span<const std::uint32_t> step_ends, int slots) : ends_(step_ends), ranges_(slots) {}

  int slots() const { return static_cast<int>(ranges_.size()); }
  std::size_t steps() const { return ends_.size(); }
  std::uint32_t tiles_in(std::size_t step) const { return ends_[step] - start_of(step); }

  // The step that is under way, or `steps()` at the end. It is not before `known`.
  std::size_t current_step(std::size_t known) const {
    const std::uint32_t finished = finished_;
    while (known < ends_.size() && ends_[known] <= finished) ++known;
    return known;
  }

  bool is_done() const { return finished_ == ends_.back(); }

  // False where the step has fewer tiles than slots, and leaves this one out. Slot 0 never is.
  bool has_range(std::size_t step, int slot) const { return first_of(step, slot) < first_of(step, slot + 1); }

  // A tile from the range of `slot`. `step` is under way, or has been.
  std::optional<std::uint32_t> take(std::size_t step, int slot, bool from_back = false) {
    // A range is two marks in one word. Each step has marks of its own, so a word that an earlier step left stands for
    // the whole range, and nobody has to fill the words in between steps.
    const std::uint64_t base = std::uint64_t{start_of(step)} + step + 1;
    std::atomic<std::uint64_t>& word = ranges_[slot].marks;
    for (std::uint64_t seen = word.load(std::memory_order_relaxed);;) {
      const bool untouched = seen >> 32 < base;
      std::uint64_t front = untouched ? base + first_of(step, slot) : seen & 0xFFFF'FFFF;
      std::uint64_t back = untouched ? base + first_of(step, slot + 1) : seen >> 32;
      if (front == back || back > base + tiles_in(step)) return std::nullopt;
      const std::uint64_t mark = from_back ? --back : front++;
      if (word.compare_exchange_weak(seen, back << 32 | front, std::memory_order_relaxed)) {
        return static_cast<std::uint32_t>(mark - base);
      }
    }
  }

  // Counts tiles of `step` as done. True if they were its last.
  bool finish(std::size_t step, std::uint32_t count) { return (finished_ += count) == ends_[step]; }

 private:
  struct alignas(kAlignment) Range {
    std::atomic<std::uint64_t> marks = 0;
  };

  std::uint32_t start_of(std::size_t step) const { return step == 0 ? 0 : ends_[step - 1]; }
  std::uint32_t first_of(std::size_t step, int slot) const {
    const std::uint32_t tiles = tiles_in(step);
    const auto parts = static_cast<std::uint32_t>(ranges_.size());
    return tiles / parts * slot + std::min<std::uint32_t>(slot, tiles % parts);
  }

  std::span<const std::uint32_t> ends_;
  std::vector<Range> ranges_;
  alignas(kAlignment) std::atomic<std::uint32_t> finished_ = 0;
};

}  // namespace tercel
