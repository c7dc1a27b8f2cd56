#include "formats/native/header.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace tercel::native {

std::uint64_t checksum_of(std::span<const std::string_view> parts) {
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  for (const std::string_view& part : parts) {
    const std::string_view counted = part.substr(&part == parts.data() ? offsetof(Header, version) : 0);
    XXH3_64bits_update(&state, counted.data(), counted.size());
  }
  return XXH3_64bits_digest(&state);
}

}  // namespace tercel::native
