// Element types: their kinds, and calling a template with the one that a DType names.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include "tercel/tensor.h"

namespace tercel {

inline constexpr std::array kAllDTypes = {DType::kFloat32, DType::kFloat16, DType::kFloat64, DType::kInt8,
                                          DType::kUint8,   DType::kInt16,   DType::kUint16,  DType::kInt32,
                                          DType::kUint32,  DType::kInt64,   DType::kUint64,  DType::kBool};

constexpr bool is_float(DType dtype) { return dtype <= DType::kFloat64; }
constexpr bool is_integer(DType dtype) { return !is_float(dtype) && dtype != DType::kBool; }
constexpr bool is_8_bit(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUint8; }

// NumPy's letter for the kind of type: 'f', 'i', 'u' or 'b'.
inline char kind_of(DType dtype) { return name_of(dtype)[0]; }
std::optional<DType> find_dtype(char kind, std::size_t size);
DType dtype_named(std::string_view name);

struct IntegerRange {
  std::int64_t lowest;
  std::int64_t highest;
};
// For integer types of up to 32 bits.
IntegerRange range_of(DType dtype);

float to_float(Float16 half);
// Rounds to nearest, ties to even.
Float16 to_half(double value);

// Calls `body(T{})` with the C++ type that `dtype` names.
template <class Body>
decltype(auto) visit(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::kFloat32: return body(float{});
    case DType::kFloat16: return body(Float16{});
    case DType::kFloat64: return body(double{});
    case DType::kInt8: return body(std::int8_t{});
    case DType::kUint8: return body(std::uint8_t{});
    case DType::kInt16: return body(std::int16_t{});
    case DType::kUint16: return body(std::uint16_t{});
    case DType::kInt32: return body(std::int32_t{});
    case DType::kUint32: return body(std::uint32_t{});
    case DType::kInt64: return body(std::int64_t{});
    case DType::kUint64: return body(std::uint64_t{});
    case DType::kBool: break;
  }
  return body(bool{});
}

// Converts as ONNX's Cast does. Where that leaves the result open, a float too large for an integer type saturates
// and NaN becomes 0, so that every CPU gives the same.
void convert(const void* source, DType from, void* target, DType to, std::size_t count);

}  // namespace tercel
