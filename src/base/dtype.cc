#include "base/dtype.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace tercel {
namespace {

template <class To, class From>
To convert_one(From value) {
  if constexpr (std::is_same_v<From, To>) {
    return value;
  } else if constexpr (std::is_same_v<From, Float16>) {
    return convert_one<To>(to_float(value));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return to_half(static_cast<double>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::lowest())) return Limits::lowest();
    return value >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace

std::string_view name_of(DType dtype) {
  static constexpr std::array<std::string_view, kAllDTypes.size()> kNames = {"float32", "float16", "float64", "int8",
                                                                             "uint8",   "int16",   "uint16",  "int32",
                                                                             "uint32",  "int64",   "uint64",  "bool"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

std::size_t size_of(DType dtype) {
  return visit(dtype, [](auto element) { return sizeof(element); });
}

std::optional<DType> find_dtype(char kind, std::size_t size) {
  for (const DType dtype : kAllDTypes) {
    if (kind_of(dtype) == kind && size_of(dtype) == size) return dtype;
  }
  return std::nullopt;
}

DType dtype_named(std::string_view name) {
  for (const DType dtype : kAllDTypes) {
    if (name_of(dtype) == name) return dtype;
  }
  unsupported("the element type '{}' is not supported", name);
}

IntegerRange range_of(DType dtype) {
  const std::int64_t count = std::int64_t{1} << (8 * std::min<std::size_t>(size_of(dtype), 4));
  return kind_of(dtype) == 'i' ? IntegerRange{-count / 2, count / 2 - 1} : IntegerRange{0, count - 1};
}

float to_float(Float16 half) {
  const std::uint32_t magnitude = half.bits & 0x7FFFU;
  // Written without branches or subnormal floats, so that a loop over it vectorizes and runs at full speed.
  const std::uint32_t normal = (magnitude << 13) + ((magnitude >= 0x7C00 ? 224U : 112U) << 23);
  const auto subnormal = std::bit_cast<std::uint32_t>(static_cast<float>(static_cast<int>(magnitude)) * 0x1p-24F);
  return std::bit_cast<float>((magnitude < 0x400 ? subnormal : normal) | ((half.bits & 0x8000U) << 16));
}

Float16 to_half(double value) {
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const std::uint64_t sign = (bits >> 48) & 0x8000;
  const double magnitude = std::abs(value);
  std::uint64_t result = std::isnan(value) ? 0x7E00 : 0x7C00;
  if (magnitude < 65520) {
    // Adding a power of two whose last bit is worth one half-precision step leaves the rounded mantissa in the low
    // bits.
    const std::uint64_t exponent = std::max<std::uint64_t>((bits >> 52) & 0x7FF, 1023 - 14);
    const auto sum = std::bit_cast<std::uint64_t>(magnitude + std::bit_cast<double>((exponent + 42) << 52));
    result = ((exponent - (1023 - 14)) << 10) + (sum & 0xFFF);
  }
  return {static_cast<std::uint16_t>(sign | result)};
}

void convert(const void* source, DType from, void* target, DType to, std::size_t count) {
  visit(from, [&]<class From>(From) {
    visit(to, [&]<class To>(To) {
      // A bool from outside may be any byte.
      using Stored = std::conditional_t<std::is_same_v<From, bool>, std::uint8_t, From>;
      const auto* first = static_cast<const Stored*>(source);
      std::transform(first, first + count, static_cast<To*>(target),
                     [](Stored value) { return convert_one<To>(static_cast<From>(value)); });
    });
  });
}

}  // namespace tercel
