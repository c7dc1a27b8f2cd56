// A step of a plan, and what it sees of a run's memory.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/backend.h"
#include "backends/cpu/machine.h"
#include "base/memory.h"

namespace tercel::cpu {

// Where a value lies in one of a run's buffers. All is in bytes.
struct Operand {
  int buffer = -1;
  ptrdiff_t offset = 0;
  Ints strides;

  // From one pixel, which is one line along the last axis, to the next.
  ptrdiff_t pitch() const { return strides.size() < 2 ? 0 : strides.end()[-2]; }
};

class Step;

// One thread's memory for the length of a tile. The next tile that it runs may find what the last has left.
struct alignas(kAlignment) Scratch {
  byte* data = nullptr;
  const Step* step = nullptr;
  int64_t key = 0;

  // True if `new_step` left the thing that it calls `new_key` here, in this run. If not, it must do so now.
  bool holds(const Step* new_step, int64_t new_key) {
    const bool same_key = std::exchange(key, new_key) == new_key;
    return std::exchange(step, new_step) == new_step && same_key;
  }
};

struct Frame {
  byte* const* buffers;
  Scratch& scratch;

  byte* operator[](const Operand& operand) const { return buffers[operand.buffer] + operand.offset; }
};

// A part of the scratch memory.
template <class T = byte>
struct Reserved {
  ptrdiff_t offset = 0;

  T* in(const Frame& frame) const { return reinterpret_cast<T*>(frame.scratch.data + offset); }
};

class ScratchLayout {
 public:
  // Room for `count` elements, and for a kernel to read one vector past them.
  template <class T = byte>
  Reserved<T> reserve(int64_t count) {
    const int64_t size = round_up<int64_t>(count * sizeof(T), kAlignment) + kAlignment;
    return {static_cast<ptrdiff_t>(std::exchange(bytes_, bytes_ + size))};
  }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

class Step {
 public:
  virtual ~Step() = default;

  // Tiles may run in any order, and at once.
  virtual void run(int64_t tile, const Frame& frame) const = 0;

  int64_t tiles() const { return tiles_; }
  int64_t scratch_bytes() const { return scratch_.bytes(); }

 protected:
  int64_t tiles_ = 1;
  ScratchLayout scratch_;
};

}  // namespace tercel::cpu
