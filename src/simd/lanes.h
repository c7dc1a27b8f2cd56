// The vector types that base/math.h works on.
#pragma once

#include "simd/access.h"

namespace tercel::TERCEL_VARIANT {
namespace {

struct VectorLanes {
  using Vector = Floats;
  static TERCEL_INLINE Floats set(float value) { return hn::Set(kFloats, value); }
  static TERCEL_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }
  static TERCEL_INLINE Floats select(hn::Mask<decltype(kFloats)> mask, Floats yes, Floats no) {
    return hn::IfThenElse(mask, yes, no);
  }
  static TERCEL_INLINE Floats min(Floats a, Floats b) { return least(a, b); }
  static TERCEL_INLINE Floats max(Floats a, Floats b) { return greatest(a, b); }
  static TERCEL_INLINE Floats abs(Floats x) { return hn::AndNot(set(-0.F), x); }
  static TERCEL_INLINE Floats copy_sign(Floats magnitude, Floats sign) {
    return hn::Or(abs(magnitude), hn::And(sign, set(-0.F)));
  }
  static TERCEL_INLINE Floats sqrt(Floats x) { return hn::Sqrt(x); }
  static TERCEL_INLINE Floats floor(Floats x) { return copy_sign(hn::Floor(x), x); }
  // Adding 2^23 drops a smaller number's fraction.
  static TERCEL_INLINE Floats round(Floats x) {
    return select(abs(x) < set(0x1p23F), copy_sign(abs(x) + set(0x1p23F) - set(0x1p23F), x), x);
  }
  static TERCEL_INLINE Floats shift_left_23(Floats x) {
    return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kWords, x)));
  }
  static TERCEL_INLINE Floats exponent_field(Floats x) {
    return hn::ConvertTo(kFloats, as_bits(hn::ShiftRight<23>(hn::BitCast(kWords, x))));
  }
  static TERCEL_INLINE Floats mantissa(Floats x) {
    return hn::Or(hn::And(x, as_floats(hn::Set(kInts, 0x7FFFFF))), set(1));
  }
};
using VectorMath = Math<VectorLanes>;

// kTogether vectors or masks that go through each operation side by side.
template <class Vector>
struct Group {
  Vector parts[kTogether];
};

template <class Function, class... Vectors>
TERCEL_INLINE auto map(const Function& function, const Group<Vectors>&... groups) {
  Group<decltype(function(groups.parts[0]...))> result;
  TERCEL_UNROLL for (int i = 0; i < kTogether; ++i) result.parts[i] = function(groups.parts[i]...);
  return result;
}

using FloatGroup = Group<Floats>;

#define TERCEL_GROUP_OPERATOR(symbol)                                              \
  TERCEL_INLINE auto operator symbol(const FloatGroup& a, const FloatGroup& b) {   \
    return map([](Floats x, Floats y) TERCEL_LAMBDA { return x symbol y; }, a, b); \
  }
TERCEL_GROUP_OPERATOR(+)
TERCEL_GROUP_OPERATOR(-)
TERCEL_GROUP_OPERATOR(*)
TERCEL_GROUP_OPERATOR(/)
TERCEL_GROUP_OPERATOR(<)
TERCEL_GROUP_OPERATOR(>)
TERCEL_GROUP_OPERATOR(==)
#undef TERCEL_GROUP_OPERATOR

// With kFused, results differ from the reference's in the last bits. That is allowed behind a float product.
template <bool kFused>
struct GroupLanes {
  using Vector = FloatGroup;
  static TERCEL_INLINE Vector set(float value) {
    return map([=]() TERCEL_LAMBDA { return VectorLanes::set(value); });
  }
  static TERCEL_INLINE Vector multiply_add(const Vector& a, const Vector& b, const Vector& c) {
    return map([](Floats x, Floats y, Floats z) TERCEL_LAMBDA { return kFused ? hn::MulAdd(x, y, z) : x * y + z; }, a,
               b, c);
  }
#define TERCEL_GROUP_FUNCTION(name)                                                                 \
  static TERCEL_INLINE Vector name(const auto&... groups) {                                         \
    return map([](auto... parts) TERCEL_LAMBDA { return VectorLanes::name(parts...); }, groups...); \
  }
  TERCEL_GROUP_FUNCTION(select)
  TERCEL_GROUP_FUNCTION(min)
  TERCEL_GROUP_FUNCTION(max)
  TERCEL_GROUP_FUNCTION(abs)
  TERCEL_GROUP_FUNCTION(copy_sign)
  TERCEL_GROUP_FUNCTION(sqrt)
  TERCEL_GROUP_FUNCTION(floor)
  TERCEL_GROUP_FUNCTION(round)
  TERCEL_GROUP_FUNCTION(shift_left_23)
  TERCEL_GROUP_FUNCTION(exponent_field)
  TERCEL_GROUP_FUNCTION(mantissa)
#undef TERCEL_GROUP_FUNCTION
};

// target = function(source) for rows of floats, where `function` takes and gives a FloatGroup.
template <class Function>
TERCEL_INLINE void transform_groups(ConstBlock source, Block target, ptrdiff_t rows, ptrdiff_t columns,
                                    const Function& function) {
  for_each_group(source, target, rows, 4 * columns,
                 [&](const auto& sources, const auto& targets, auto access) TERCEL_LAMBDA {
                   FloatGroup group;
                   TERCEL_UNROLL for (int i = 0; i < kTogether; ++i) group.parts[i] = as_floats(access.get(sources[i]));
                   group = function(group);
                   TERCEL_UNROLL for (int i = 0; i < kTogether; ++i) access.put(as_bits(group.parts[i]), targets[i]);
                 });
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
