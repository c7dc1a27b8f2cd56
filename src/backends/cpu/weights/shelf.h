// Memory for packed weights. Those of a model lie side by side in one block, which is large enough for huge pages.
#pragma once

#include <cstdint>
#include <memory>

#include "base/memory.h"
#include "base/shape.h"

namespace tercel::cpu {

class Shelf {
 public:
  // Before the first `take`.
  void expect(int64_t bytes) { capacity_ += bytes; }

  // From the block while it has room. Only `needed` of the `bytes` are sure to be used.
  std::shared_ptr<void> take(int64_t bytes, int64_t needed) {
    std::shared_ptr<void> memory;
    if (used_ + bytes > capacity_) {
      memory = allocate(bytes);
    } else {
      if (!block_) block_ = allocate(capacity_);
      last_ = std::exchange(used_, used_ + round_up<int64_t>(bytes, kAlignment));
      memory = {block_, start_of_last()};
    }
    populate(memory.get(), needed);
    return memory;
  }

  // Takes back what the memory that was taken last has not used.
  void shrink(const void* memory, int64_t bytes) {
    if (block_ && memory == start_of_last()) used_ = last_ + round_up<int64_t>(bytes, kAlignment);
  }

 private:
  std::byte* start_of_last() const { return static_cast<std::byte*>(block_.get()) + last_; }

  std::shared_ptr<void> block_;
  int64_t capacity_ = 0;
  int64_t used_ = 0;
  int64_t last_ = 0;
};

}  // namespace tercel::cpu
