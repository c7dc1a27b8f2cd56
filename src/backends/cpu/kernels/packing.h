// Conversions of weights and inputs to the form that is multiplied.
#pragma once

#include "backends/cpu/kernels/table.h"
#include "simd/access.h"

namespace tercel::TERCEL_VARIANT {
namespace {

cpu::WeightRange centre(const byte* stored, bool is_signed, int zero_point, std::int16_t* target, ptrdiff_t count) {
  constexpr hn::Rebind<std::uint8_t, decltype(kShorts)> kHalf;
  const auto flip = hn::Set(kShorts, is_signed ? 0x80 : 0);
  const auto offset = flip + hn::Set(kShorts, static_cast<std::int16_t>(zero_point));
  const auto widened = [](auto shorts) TERCEL_LAMBDA {
    return hn::ShiftRight<16>(as_bits(shorts)) + hn::ShiftRight<16>(hn::ShiftLeft<16>(as_bits(shorts)));
  };
  Bits sums = hn::Zero(kInts);
  Bits magnitudes = sums;
  auto extremes = hn::Zero(kShorts);
  for_each_vector<Prefix>(2 * count, [&]<class Access>(ptrdiff_t place, Access access) TERCEL_LAMBDA {
    const auto centred = [&](auto bytes)
                             TERCEL_LAMBDA { return hn::Xor(hn::PromoteTo(kShorts, bytes), flip) - offset; };
    auto weights = hn::Zero(kShorts);
    if constexpr (std::is_same_v<Access, Whole>) {
      weights = centred(hn::LoadU(kHalf, reinterpret_cast<const std::uint8_t*>(stored) + place / 2));
    } else {
      const Bytes bytes = hn::BitCast(kBytes, load_first(stored + place / 2, access.count / 2));
      weights = hn::IfThenElseZero(hn::FirstN(kShorts, access.count / 2), centred(hn::LowerHalf(kHalf, bytes)));
    }
    access.put(as_bits(weights), reinterpret_cast<byte*>(target) + place);
    sums += widened(weights);
    magnitudes += widened(hn::Abs(weights));
    extremes = hn::Max(extremes, hn::Xor(weights, hn::ShiftRight<15>(weights)));
  });
  const Bits largest =
      hn::Max(hn::ShiftRight<16>(as_bits(extremes)), hn::And(as_bits(extremes), hn::Set(kInts, 0xFFFF)));
  return {hn::GetLane(hn::SumOfLanes(kInts, sums)), hn::GetLane(hn::SumOfLanes(kInts, magnitudes)),
          hn::GetLane(hn::MaxOfLanes(kInts, largest))};
}

void saturate(const std::int16_t* source, std::int8_t* target, ptrdiff_t count) {
  constexpr hn::Rebind<std::int8_t, decltype(kShorts)> kHalf;
  ptrdiff_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes)
    hn::StoreU(hn::DemoteTo(kHalf, hn::LoadU(kShorts, source + i)), kHalf, target + i);
  for (; i < count; ++i) target[i] = static_cast<std::int8_t>(HWY_MIN(HWY_MAX(source[i], -128), 127));
}

void shorten(ConstBlock source, Block target, ptrdiff_t rows, ptrdiff_t columns) {
  for (; rows > 0; --rows, source.data += source.row_stride, target.data += target.row_stride) {
    for_each_vector<Prefix>(2 * columns, [&]<class Access>(ptrdiff_t offset, Access access) TERCEL_LAMBDA {
      const auto half = [&](ptrdiff_t start) TERCEL_LAMBDA -> Floats {
        const ptrdiff_t rest = 4 * columns - start;
        if (std::is_same_v<Access, Whole> || rest >= kVectorBytes) return as_floats(load(source.data + start));
        return rest > 0 ? as_floats(load_first(source.data + start, rest)) : hn::Zero(kFloats);
      };
      access.put(to_bfloats(half(2 * offset), half(2 * offset + kVectorBytes)), target.data + offset);
    });
  }
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
