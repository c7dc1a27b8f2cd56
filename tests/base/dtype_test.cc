#include "base/dtype.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "base/tensor.h"

namespace tercel {
namespace {

TEST(Half, EveryNumberHasTheValueThatIeee754Gives) {
  for (int bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10;
    const double value = std::ldexp((bits & 0x3FF) + (exponent > 0 ? 0x400 : 0), std::max(exponent, 1) - 25);
    ASSERT_EQ(to_float({static_cast<std::uint16_t>(bits)}), value);
    ASSERT_EQ(to_float({static_cast<std::uint16_t>(bits | 0x8000)}), -value);
    ASSERT_EQ(to_half(value).bits, bits);
  }
  EXPECT_EQ(to_float({0xFC00}), -INFINITY);
  EXPECT_TRUE(std::isnan(to_float(to_half(NAN))));
}

TEST(Half, RoundsToNearestAndTiesToEven) {
  for (std::uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const double middle = (double{to_float({bits})} + to_float({static_cast<std::uint16_t>(bits + 1)})) / 2;
    ASSERT_EQ(to_half(middle).bits, bits + bits % 2);
    ASSERT_EQ(to_half(std::nextafter(middle, 0.0)).bits, bits);
    ASSERT_EQ(to_half(std::nextafter(middle, 1e9)).bits, bits + 1);
  }
  EXPECT_EQ(to_half(65519.9).bits, 0x7BFF);
  EXPECT_EQ(to_half(65520).bits, 0x7C00);
}

TEST(Convert, FloatsSaturateAndNanBecomesZero) {
  using Limits = std::numeric_limits<int64_t>;
  const Tensor numbers = make_tensor<float>({NAN, -1e30F, 1e30F, -1.9F, 200.9F});
  EXPECT_THAT(to_vector<std::uint8_t>(numbers), testing::ElementsAre(0, 0, 255, 0, 200));
  EXPECT_THAT(to_vector<int64_t>(numbers), testing::ElementsAre(0, Limits::min(), Limits::max(), -1, 200));
}

}  // namespace
}  // namespace tercel
