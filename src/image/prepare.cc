// From a picture to a model's input, a row at a time: resize, order the colours, and look each byte up in a table that
// holds its normalized, quantized and converted value.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/tensor.h"
#include "image/picture_input.h"
#include "image/resampler.h"

namespace tercel {
namespace {

// The length that `length` takes when `from` becomes `to`.
int64_t in_proportion(int64_t length, int64_t from, int64_t to) {
  return std::max<int64_t>((length * to + from / 2) / from, 1);
}

Size input_size(const TensorInfo& input, const PictureInput& axes, const Preprocess& preprocess, Size picture) {
  int64_t height = input.shape[axes.height_axis];
  int64_t width = input.shape[axes.height_axis + 1];
  if (const std::optional<Size> size = preprocess.size) {
    if ((width != kFreeAxis && width != size->width) || (height != kFreeAxis && height != size->height)) {
      invalid_argument(
          "size is {}x{} (width by height), but input '{}' is {}; leave size out, or load the model with "
          "another shape",
          size->width, size->height, input.name, describe(input.shape));
    }
    return *size;
  }
  if (width == kFreeAxis && height == kFreeAxis) return picture;
  check_picture_size(width == kFreeAxis ? 1 : width, height == kFreeAxis ? 1 : height);
  if (width == kFreeAxis) width = in_proportion(picture.width, picture.height, height);
  if (height == kFreeAxis) height = in_proportion(picture.height, picture.width, width);
  check_picture_size(width, height);
  return {static_cast<int>(width), static_cast<int>(height)};
}

// Along one axis: a stretch of the picture, and where in the input it starts.
struct AxisPlacement : AxisMapping {
  int offset = 0;
};

// `picture` and `input` are the lengths along this axis, and the others those across it.
AxisPlacement place_axis(Fit fit, int picture, int input, int picture_across, int input_across) {
  const int64_t surplus = int64_t{picture} * input_across - int64_t{input} * picture_across;
  if (fit == Fit::kLetterbox && surplus < 0) {
    const auto count = static_cast<int>(in_proportion(picture, picture_across, input_across));
    return {{0, static_cast<double>(picture), count}, (input - count) / 2};
  }
  const double margin = fit == Fit::kCrop && surplus > 0 ? static_cast<double>(surplus) / (2.0 * input_across) : 0;
  return {{margin, picture - margin, input}, 0};
}

// [channel][pixel value], as `input` stores them. After the 256 pixel values comes the padding.
constexpr int kPaddingLevel = 256;
constexpr int kLevels = 257;
Tensor level_table(const TensorInfo& input, const Preprocess& preprocess, int channels) {
  Tensor table(DType::kFloat32, {channels, kLevels});
  float* entry = table.values<float>().data();
  for (int channel = 0; channel < channels; ++channel) {
    for (int level = 0; level < kLevels; ++level) {
      const float pixel = level == kPaddingLevel ? preprocess.pad : static_cast<float>(level);
      *entry++ = stored_level(input, preprocess, channel, pixel);
    }
  }
  return cast(table, input.dtype);
}

// Only the size of an element matters here, so `T` is an unsigned integer.
template <class T>
void fill_input(Tensor& tensor, const PictureInput& axes, const Tensor& table, Color color, Resampler& resampler,
                const AxisPlacement& x, const AxisPlacement& y) {
  const auto height = static_cast<std::ptrdiff_t>(tensor.shape()[axes.height_axis]);
  const auto width = static_cast<std::ptrdiff_t>(tensor.shape()[axes.height_axis + 1]);
  const std::ptrdiff_t step = axes.channels_last() ? axes.channels : 1;
  const std::ptrdiff_t channel_step = axes.channels_last() ? 1 : height * width;
  const PixelFormat format = axes.channels == 1 ? PixelFormat::kGray : resampler.format();
  const PixelLayout layout = layout_of(format);
  std::vector<std::uint8_t> gray(format == resampler.format() ? 0 : x.count);
  std::vector<T> levels(table.size());
  std::memcpy(levels.data(), table.data(), table.size_bytes());

  for (int row = 0; row < height; ++row) {
    const bool inside = row >= y.offset && row < y.offset + y.count;
    const std::ptrdiff_t left = inside ? x.offset : width;
    const std::ptrdiff_t right = inside ? x.offset + x.count : width;
    const std::uint8_t* pixels = inside ? resampler.row(row - y.offset) : nullptr;
    if (inside && !gray.empty()) {
      convert_pixels(pixels, resampler.format(), gray.data(), format, gray.size());
      pixels = gray.data();
    }
    for (int channel = 0; channel < axes.channels; ++channel) {
      const T* level = &levels[static_cast<std::size_t>(channel) * kLevels];
      const T padding = level[kPaddingLevel];
      T* target = static_cast<T*>(tensor.data()) + channel * channel_step + row * width * step;
      std::ptrdiff_t byte = layout.rgb[color == Color::kRgb ? channel : 2 - channel];
      for (std::ptrdiff_t i = 0; i < left; ++i) target[i * step] = padding;
      for (std::ptrdiff_t i = left; i < right; ++i, byte += layout.channels) target[i * step] = level[pixels[byte]];
      for (std::ptrdiff_t i = right; i < width; ++i) target[i * step] = padding;
    }
  }
}

Box box_of(double x0, double y0, double x1, double y1) {
  return {static_cast<float>(x0), static_cast<float>(y0), static_cast<float>(x1), static_cast<float>(y1)};
}

}  // namespace

PreparedImage prepare(const Image& image, const TensorInfo& input, const Preprocess& preprocess) {
  check_preprocess(preprocess);
  const PictureInput axes(input);
  const Size size = input_size(input, axes, preprocess, image.size());
  const AxisPlacement x = place_axis(preprocess.resize, image.width(), size.width, image.height(), size.height);
  const AxisPlacement y = place_axis(preprocess.resize, image.height(), size.height, image.width(), size.width);

  Shape shape(input.shape.size(), 1);
  shape[axes.channel_axis] = axes.channels;
  shape[axes.height_axis] = size.height;
  shape[axes.height_axis + 1] = size.width;
  Tensor tensor(input.dtype, shape);
  const std::size_t bytes = size_of(input.dtype);
  const auto fill = bytes == 1   ? fill_input<std::uint8_t>
                    : bytes == 2 ? fill_input<std::uint16_t>
                    : bytes == 4 ? fill_input<std::uint32_t>
                                 : fill_input<std::uint64_t>;
  in_context([] { return "resizing the picture"; },
             [&] {
               Resampler resampler(image, x, y);
               fill(tensor, axes, level_table(input, preprocess, axes.channels), preprocess.color, resampler, x, y);
             });
  return {std::move(tensor),
          {box_of(x.start, y.start, x.end, y.end), box_of(x.offset, y.offset, x.offset + x.count, y.offset + y.count)}};
}

}  // namespace tercel
