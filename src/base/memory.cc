#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/resources.h"
#include "base/shape.h"

namespace tercel {

void check_memory(std::uint64_t bytes, std::string_view what) {
  constexpr std::uint64_t kSurelyFits = 1 << 20;
  if (bytes > kSurelyFits && bytes > usable_memory()) {
    fail(ErrorKind::kLimit, "{} needs {} MB, but this process may use {} MB; use a smaller input or model", what,
         bytes >> 20, usable_memory() >> 20);
  }
}

std::shared_ptr<void> allocate(std::uint64_t bytes) {
  check_memory(bytes, "a buffer");
  // Huge pages spare large buffers most of their page faults and TLB misses. One is worth having if it is two thirds
  // full.
  constexpr std::size_t kHugePage = 2 << 20;
  const std::size_t in_huge_pages = (bytes + kHugePage / 3) / kHugePage * kHugePage;
  const bool huge = in_huge_pages > 0;
  const auto size = round_up(std::max<std::size_t>({static_cast<std::size_t>(bytes), in_huge_pages, 1}), kAlignment);
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kAlignment, size) != 0) {
    fail(ErrorKind::kLimit, "out of memory for a buffer of {} MB", bytes >> 20);
  }
  if (huge) madvise(memory, in_huge_pages, MADV_HUGEPAGE);
  return {memory, std::free};
}

void populate(void* memory, std::size_t bytes) {
  constexpr int kPopulateWrite = 23;  // since Linux 5.14; older ones refuse it, and older headers lack it
  static const auto kPage = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t before = reinterpret_cast<std::uintptr_t>(memory) % kPage;
  if (bytes >= 4 * kPage) madvise(static_cast<std::byte*>(memory) - before, bytes + before, kPopulateWrite);
}

SharedBytes SharedBytes::copy_of(const void* data, std::size_t size) {
  std::shared_ptr<void> owner = allocate(size);
  auto* copy = static_cast<std::byte*>(owner.get());
  std::copy_n(static_cast<const std::byte*>(data), size, copy);
  return {std::move(owner), copy, size};
}

}  // namespace tercel
