#include "tercel/image.h"

#include <limits>

#include "image/pictures.h"

namespace tercel {
namespace {

using testing::ElementsAre;

TEST(Image, FormatsAreNamedByByteOrder) {
  const std::uint8_t bytes[] = {10, 20, 200, 7};
  const auto pixel = [&](const char* from, int64_t channels, const char* to) {
    return numbers_in(Image({bytes, {1, 1, channels}}, pixel_format_named(from)).to_array(pixel_format_named(to)));
  };
  EXPECT_THAT(pixel("rgb", 3, "rgba"), ElementsAre(10, 20, 200, 255));
  EXPECT_THAT(pixel("bgr", 3, "rgb"), ElementsAre(200, 20, 10));
  EXPECT_THAT(pixel("rgba", 4, "bgr"), ElementsAre(200, 20, 10));
  EXPECT_THAT(pixel("bgra", 4, "rgba"), ElementsAre(200, 20, 10, 7));
  EXPECT_THAT(pixel("gray", 1, "bgra"), ElementsAre(10, 10, 10, 255));
  EXPECT_THAT(pixel("rgb", 3, "gray"), ElementsAre(38));
  EXPECT_THAT(pixel("bgr", 3, "gray"), ElementsAre(73));
  EXPECT_THAT([] { pixel_format_named("RGB24"); }, refused_with("choose from rgb, bgr, rgba, bgra, gray"));
}

TEST(Image, AnyStridesEqualTheContiguousCopy) {
  std::mt19937 random(1);
  const Tensor memory = noise_picture(200, 200, random).to_array();
  const TensorInfo input{"x", {1, 3, 4, 9}};
  for (int trial = 0; trial < 200; ++trial) {
    const auto stride = [&] { return Ints{-300, -3, -1, 0, 1, 3, 4, 41, 300}[random() % 9]; };
    const TensorView view(bytes_of(memory) + memory.size() / 2, DType::kUint8, {11, 13, 3},
                          {stride(), stride(), stride()});
    const Tensor copy = copy_of(view);
    const Box box{2, 1, 12, 9};
    const Image strided = Image(view, PixelFormat::kBgr).crop(box);
    const Image dense = Image(copy, PixelFormat::kBgr).crop(box);
    ASSERT_EQ(numbers_in(strided.to_array()), numbers_in(dense.to_array())) << describe(view.strides);
    ASSERT_EQ(numbers_in(prepare(strided, input, {}).tensor), numbers_in(prepare(dense, input, {}).tensor));
  }
}

TEST(Image, WrapsAPlaneWithoutCopying) {
  std::uint8_t rows[] = {1, 2, 0, 3, 4, 0};
  const Image bottom_up({Plane{rows + 3, -3}}, {2, 2}, PixelFormat::kGray);
  rows[0] = 9;
  EXPECT_THAT(numbers_in(bottom_up.to_array(PixelFormat::kGray)), ElementsAre(3, 4, 9, 2));
  EXPECT_THAT([&] { Image({Plane{rows, 2}}, {2, 1}, PixelFormat::kRgb); }, refused_with("takes 6 bytes"));
  EXPECT_THAT([&] { Image({Plane{rows, 2}, Plane{rows, 2}}, {2, 1}, PixelFormat::kGray); }, refused_with("1 plane"));
}

TEST(Image, ACropIsClippedAndKeepsTheOwnerAlive) {
  auto bytes = std::make_shared<std::array<std::uint8_t, 6>>(std::array<std::uint8_t, 6>{1, 2, 3, 4, 5, 6});
  const std::weak_ptr<void> watcher = bytes;
  const Image part = Image({bytes->data(), {2, 3}}, PixelFormat::kGray, bytes).crop({0.6F, -5, 1e30F, 1.4F});
  bytes.reset();
  ASSERT_FALSE(watcher.expired());
  EXPECT_THAT(numbers_in(part.to_array(PixelFormat::kGray)), ElementsAre(2, 3));
  for (const Box& box : {Box{2, 0, 9, 1}, Box{1, 1, 0, 0}, Box{std::numeric_limits<float>::quiet_NaN(), 0, 1, 1}}) {
    EXPECT_THAT([&] { part.crop(box); }, refused_with("holds no pixel"));
  }
}

TEST(Image, RefusesArraysThatAreNoPicture) {
  const std::uint8_t byte = 0;
  const auto wrap = [&](DType dtype, const Shape& shape) {
    return [=, &byte] { Image({&byte, dtype, shape, Ints(shape.size())}, PixelFormat::kRgb); };
  };
  EXPECT_THAT(wrap(DType::kUint8, {3, 4, 6}), refused_with("uint8[height, width, 3], but this is uint8[3, 4, 6]"));
  EXPECT_THAT(wrap(DType::kFloat32, {4, 6, 3}), refused_with("float32[4, 6, 3]"));
  EXPECT_THAT(wrap(DType::kUint8, {4, 6}), refused_with("uint8[4, 6]"));
  EXPECT_THAT(wrap(DType::kUint8, {0, 6, 3}), refused_with("no pixels"));
  EXPECT_THAT(wrap(DType::kUint8, {16000, 16001, 3}), refused_with("256 megapixels"));
  EXPECT_NO_THROW(wrap(DType::kUint8, {16000, 16000, 3})());
}

}  // namespace
}  // namespace tercel
