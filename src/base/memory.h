// Aligned memory, within what the process may use.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

namespace tercel {

inline constexpr std::size_t kAlignment = 64;

// Refuses `bytes` if the process may not use that much. `what` names the thing that needs them.
void check_memory(std::uint64_t bytes, std::string_view what);

// Unset memory on a cache line. Never null.
std::shared_ptr<void> allocate(std::uint64_t bytes);

// Has the system map memory that is about to be written in full, which is much faster than a fault for each page.
void populate(void* memory, std::size_t bytes);

// Bytes with a shared owner, such as a file's contents.
struct SharedBytes {
  std::shared_ptr<void> owner;
  const std::byte* data = nullptr;
  std::size_t size = 0;

  static SharedBytes copy_of(const void* data, std::size_t size);
  std::string_view text() const { return {reinterpret_cast<const char*>(data), size}; }
};

}  // namespace tercel
