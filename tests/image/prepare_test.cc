#define XXH_INLINE_ALL
#include <xxhash.h>

#include "image/pictures.h"
#include "image/pixels.h"
#include "image/prepare.h"

namespace tercel {
namespace {

using testing::Each;
using testing::ElementsAre;

TensorInfo nhwc_input(int64_t height, int64_t width, DType dtype = DType::kUint8,
                      std::optional<Quantization> quantization = {}) {
  return {"x", {1, height, width, 3}, dtype, "NHWC", std::move(quantization)};
}

constexpr std::uint8_t kTwoPixels[] = {0, 100, 255, 10, 20, 30};
Image two_pixels() { return {{kTwoPixels, {1, 2, 3}}, PixelFormat::kRgb}; }

TEST(Prepare, NormalizesInTheOrderOfTheInputsColours) {
  const Preprocess preprocess{.color = Color::kBgr, .mean = {5, 0, 10}, .std = {5, 10, 2}};
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kFloat64, DType::kInt8, DType::kInt32}) {
    EXPECT_THAT(numbers_in(prepare(two_pixels(), nhwc_input(1, 2, dtype), preprocess).tensor),
                ElementsAre(50, 10, -5, 5, 2, 0));
    EXPECT_THAT(numbers_in(prepare(two_pixels(), {"x", {1, 3, 1, 2}, dtype}, preprocess).tensor),
                ElementsAre(50, 5, 10, 2, -5, 0));
  }
}

TEST(Prepare, Quantizes) {
  const auto stored = [](DType dtype, const Quantization& quantization, const Preprocess& preprocess) {
    return numbers_in(prepare(two_pixels(), nhwc_input(1, 2, dtype, quantization), preprocess).tensor);
  };
  EXPECT_THAT(stored(DType::kInt8, {{1 / 255.0F}, {-128}}, {.std = {255, 255, 255}}),
              ElementsAre(-128, -28, 127, -118, -108, -98));
  // Ties go to even, and what does not fit saturates.
  EXPECT_THAT(stored(DType::kInt8, {{4, 8, 1}, {0, 1, 2}, 3}, {}), ElementsAre(0, 13, 127, 2, 3, 32));
  EXPECT_THAT(stored(DType::kUint8, {{1 / 128.0F}, {128}}, {}), ElementsAre(0, 100, 255, 10, 20, 30));
}

TEST(Prepare, ARedFrameIsTheSameInEveryFormat) {
  const std::uint8_t red[] = {255, 0, 0, 9};
  const Image rgb({red, DType::kUint8, {7, 5, 3}, {0, 0, 1}}, PixelFormat::kRgb);
  for (const PixelFormat format : {PixelFormat::kRgb, PixelFormat::kBgr, PixelFormat::kRgba, PixelFormat::kBgra}) {
    const Tensor frame = rgb.to_array(format);
    EXPECT_THAT(numbers_in(prepare({frame, format}, nhwc_input(2, 1), {}).tensor), ElementsAre(255, 0, 0, 255, 0, 0));
    EXPECT_THAT(numbers_in(prepare({frame, format}, {"x", {1, 1, 2, 2}}, {}).tensor), ElementsAre(76, 76, 76, 76));
  }
}

TEST(Prepare, AFlatPictureStaysFlatAtAnySize) {
  std::mt19937 random(2);
  const auto length = [&] { return static_cast<int64_t>(1 + random() % (random() % 2 == 0 ? 4 : 300)); };
  for (int trial = 0; trial < 200; ++trial) {
    const std::uint8_t level = trial % 2 == 0 ? 255 : random();
    const Image flat({&level, DType::kUint8, {length(), length()}, {0, 0}}, PixelFormat::kGray);
    const Preprocess preprocess{.resize = static_cast<Fit>(trial % 3),
                                .pad = static_cast<float>(level),
                                .interpolation = static_cast<Interpolation>(trial / 3 % 3)};
    ASSERT_THAT(numbers_in(prepare(flat, nhwc_input(length(), length()), preprocess).tensor), Each(level));
  }
}

TEST(Prepare, BoxesMapBackWithThePaddingReallyUsed) {
  const std::uint8_t white = 255;
  const Image wide({&white, DType::kUint8, {1571, 3775}, {0, 0}}, PixelFormat::kGray);
  const auto [tensor, placement] =
      prepare(wide, {"x", {1, 1, 1280, 1280}, DType::kUint8}, {.resize = Fit::kLetterbox, .pad = 114});
  EXPECT_EQ(placement.input, (Box{0, 373, 1280, 906}));
  const auto row = [&](std::size_t y) { return tensor.values<std::uint8_t>()[y * 1280]; };
  EXPECT_THAT((std::array{row(372), row(373), row(905), row(906)}), ElementsAre(114, 255, 255, 114));
  const Box corner = placement.to_picture({640, 373, 1280, 906});
  EXPECT_THAT((std::array{corner.x0, corner.y0, corner.x1, corner.y1}),
              testing::Pointwise(testing::FloatNear(1e-3), {1887.5F, 0.0F, 3775.0F, 1571.0F}));
  EXPECT_EQ(prepare(wide, nhwc_input(8, 8), {.resize = Fit::kCrop}).placement.picture, (Box{1102, 0, 2673, 1571}));
}

TEST(Prepare, FreeAxesFollowTheSizeOrThePicture) {
  std::mt19937 random(3);
  const Image image = noise_picture(40, 10, random);
  const auto shape = [&](const Shape& declared, std::optional<Size> size) {
    return prepare(image, {"x", declared}, {.size = size}).tensor.shape();
  };
  EXPECT_EQ(shape({-1, 3, -1, -1}, {}), (Shape{1, 3, 10, 40}));
  EXPECT_EQ(shape({-1, 3, -1, -1}, Size{8, 6}), (Shape{1, 3, 6, 8}));
  EXPECT_EQ(shape({1, 3, 48, -1}, {}), (Shape{1, 3, 48, 192}));
  EXPECT_EQ(shape({-1, 20, 3}, {}), (Shape{5, 20, 3}));
  EXPECT_THAT([&] { shape({1, 3, 6, 8}, Size{6, 8}); }, refused_with("size is 6x8"));
}

TEST(Prepare, RefusesWhatItWouldHaveToGuess) {
  const auto attempt = [](const Shape& shape, const Preprocess& preprocess = {}) {
    return [=] { prepare(two_pixels(), {"x", shape}, preprocess); };
  };
  EXPECT_THAT(attempt({1, 3, 8, 3}), refused_with("channels first or last"));
  EXPECT_THAT(attempt({1, 8, 8, 4}), refused_with("1 or 3 channels"));
  EXPECT_THAT(attempt({1, 10}), refused_with("1 or 3 channels"));
  EXPECT_THAT(attempt({2, 3, 8, 8}), refused_with("batch is 1"));
  EXPECT_THAT(attempt({1, 3, 8, 8}, {.std = {1, 0, 1}}), refused_with("std is 1,0,1"));
  EXPECT_THAT(attempt({1, 3, 8, 8}, {.pad = 256}), refused_with("pad is 256"));
}

constexpr int kPixelFormats = static_cast<int>(PixelFormat::kBayerGbrg) + 1;

// Each plane has memory of its own, and of just its size, so that a sanitizer sees any byte that is read past it.
Image noise_frame(PixelFormat format, Size size, std::mt19937& random) {
  const PixelLayout& layout = layout_of(format);
  if (layout.coding == Coding::kYuv && layout.planes() == 1) size.width += size.width % 2;
  const PixelEncoding encoding{static_cast<YuvMatrix>(random() % 2), random() % 2 == 0, 15};
  const PixelSource shapes(size, format, encoding, {});
  const auto memory = std::make_shared<std::array<std::vector<std::uint8_t>, 3>>();
  std::vector<Plane> planes;
  for (int i = 0; i < layout.planes(); ++i) {
    (*memory)[i].resize(shapes.planes[i].line_stride * shapes.planes[i].height);
    for (std::uint8_t& byte : (*memory)[i]) byte = static_cast<std::uint8_t>(random());
    planes.push_back({(*memory)[i].data(), shapes.planes[i].line_stride});
  }
  return {planes, size, format, memory, encoding};
}

struct RandomJob {
  RandomJob(int trial, std::mt19937& random)
      : whole(noise_frame(static_cast<PixelFormat>(trial % kPixelFormats), {length(random, 3), length(random, 3)},
                          random)) {
    const auto edges = [&](int side) {
      const int first = random() % 2 == 0 ? 0 : static_cast<int>(random() % side);
      return std::pair<float, float>(
          first, random() % 2 == 0 ? side : first + 1 + static_cast<int>(random() % (side - first)));
    };
    std::tie(box.x0, box.x1) = edges(whole.width());
    std::tie(box.y0, box.y1) = edges(whole.height());
    const Shape last = {1, length(random, 1), length(random, 1), random() % 4 == 0 ? 1 : 3};
    input = random() % 2 == 0 ? TensorInfo{"x", last, {}, "NHWC"}
                              : TensorInfo{"x", {1, last[3], last[1], last[2]}, {}, "NCHW"};
    input.dtype = std::array{DType::kUint8, DType::kInt8, DType::kFloat32, DType::kFloat16}[random() % 4];
    preprocess = {.color = static_cast<Color>(random() % 2),
                  .resize = static_cast<Fit>(random() % 3),
                  .pad = 114,
                  .interpolation = static_cast<Interpolation>(random() % 3),
                  .align = static_cast<Align>(random() % 2)};
    if (input.dtype != DType::kUint8) preprocess.mean = {128, 128, 128};
    if (input.dtype != DType::kUint8 && random() % 2 == 0) preprocess.std = {58.395F, 57.12F, 57.375F};
  }
  static int length(std::mt19937& random, int least) {
    const unsigned most = random() % 3 == 0 ? 6 : 150;
    return least + static_cast<int>(random() % most);
  }
  XXH64_hash_t hash(const Image& image, const PrepareOptions& options = {}) const {
    const Tensor tensor = prepare_with(image, input, preprocess, options).tensor;
    return XXH64(tensor.data(), tensor.size_bytes(), 0);
  }

  Image whole;
  Box box;
  TensorInfo input;
  Preprocess preprocess;
};

TEST(Prepare, AnyPartOfAnyFormatEqualsThatOfItsRgbCopy) {
  std::mt19937 random(5);
  for (int trial = 0; trial < 40 * kPixelFormats; ++trial) {
    const RandomJob job(trial, random);
    const Tensor rgb = job.whole.to_array();
    const Image expected = Image(rgb, PixelFormat::kRgb).crop(job.box);
    const Image part = job.whole.crop(job.box);
    ASSERT_EQ(numbers_in(part.copy().to_array()), numbers_in(expected.to_array())) << trial;
    ASSERT_EQ(job.hash(part), job.hash(expected)) << trial;
  }
}

TEST(Prepare, ThreadsChangeNothing) {
  std::mt19937 random(6);
  const Image frame = noise_frame(PixelFormat::kNv12, {1281, 721}, random);
  for (const Interpolation how : {Interpolation::kAntialias, Interpolation::kBilinear}) {
    const auto with = [&](int threads) {
      return numbers_in(prepare_with(frame, nhwc_input(300, 320), {.resize = Fit::kLetterbox, .interpolation = how},
                                     {.threads = threads})
                            .tensor);
    };
    EXPECT_EQ(with(1), with(3));
  }
}

// The pixels are compared with Pillow's and OpenCV's elsewhere. This pins them, so that any instruction set, CPU or
// compiler that differs shows up.
TEST(Prepare, GivesTheSameBytesEverywhere) {
  for (const Isa isa : usable_isas()) {
    std::mt19937 random(4);
    XXH64_hash_t hash = 0;
    for (int trial = 0; trial < 20 * kPixelFormats; ++trial) {
      const RandomJob job(trial, random);
      hash = hash * 31 + job.hash(job.whole.crop(job.box), {.isa = isa});
    }
    EXPECT_EQ(hash, 15431244711181275581U) << name_of(isa);
  }
}

}  // namespace
}  // namespace tercel
