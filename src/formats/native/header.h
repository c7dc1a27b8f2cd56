// The first bytes of a .tercel file.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/dtype.h"
#include "native_generated.h"

namespace tercel::native {

static_assert(std::endian::native == std::endian::little, "the file's numbers are used as they lie");
static_assert(kAllDTypes.size() == static_cast<std::size_t>(fb::Element::MAX) + 1, "both lists are in one order");

// As in PNG, the first and the last byte show a transfer that took the file for text.
inline constexpr std::string_view kSignature = "\x89TERCEL\n";
inline constexpr std::uint32_t kFormatVersion = 1;
inline constexpr int kMaxNesting = 64;

struct Header {
  std::array<char, 8> signature{};
  std::uint64_t checksum = 0;  // of all bytes after it
  std::uint32_t version = 0;
  std::uint32_t structure_bytes = 0;  // the data starts at the next multiple of 64
  std::uint64_t file_bytes = 0;
  std::array<std::uint8_t, 32> reserved{};
};
static_assert(sizeof(Header) == 64);

// The checksum of a file that consists of `parts`, of which the first starts with the header.
std::uint64_t checksum_of(std::span<const std::string_view> parts);

}  // namespace tercel::native
