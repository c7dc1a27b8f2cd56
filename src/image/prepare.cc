// From a picture to a model's input, a row at a time: where the picture goes, and who does which rows.
#include "image/prepare.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/tensor.h"
#include "base/thread_pool.h"
#include "image/input_writer.h"
#include "image/large_jpeg.h"
#include "image/resampler.h"
#include "tercel/system.h"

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
          "size is {}x{} (width by height), but input '{}' is {}; leave size out, or load the model with another shape",
          size->width, size->height, input.name, describe(input.shape));
    }
    check_picture_size(size->width, size->height);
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
AxisPlacement place_axis(const Preprocess& preprocess, int picture, int input, int picture_across, int input_across) {
  const bool centred = preprocess.align != Align::kTopLeft;
  const int64_t surplus = int64_t{picture} * input_across - int64_t{input} * picture_across;
  if (preprocess.resize == Fit::kLetterbox && surplus < 0) {
    const auto count = static_cast<int>(in_proportion(picture, picture_across, input_across));
    return {{0, static_cast<double>(picture), count}, centred ? (input - count) / 2 : 0};
  }
  const double unseen =
      preprocess.resize == Fit::kCrop && surplus > 0 ? static_cast<double>(surplus) / input_across : 0;
  const double before = centred ? unseen / 2 : 0;
  return {{before, picture - (unseen - before), input}, 0};
}

// A large JPEG picture is taken at the smallest size that still has a pixel for each of the input's.
Resizing plan_resizing(const pixels::Kernels& kernels, const Image& image, const AxisMapping& x, const AxisMapping& y,
                       Interpolation interpolation) {
  if (!ImagePart(image).source.file) return {kernels, image, x, y, interpolation};
  const DecodedPart part = decoded_part(image, std::min(x.step(), y.step()));
  const auto reduced = [&](const AxisMapping& axis, double origin) {
    return AxisMapping{origin + axis.start / part.reduction, origin + axis.end / part.reduction, axis.count};
  };
  return {kernels, part.image, reduced(x, part.x0), reduced(y, part.y0), interpolation};
}

// Bands of the input's rows. The picture's are those from `top` on.
class RowBands final : public Work {
 public:
  RowBands(const Resizing& resizing, const InputWriter& writer, int top, int height, int threads)
      : resizing_(resizing), writer_(writer), top_(top), height_(height), workers_(threads) {
    // Neighbouring bands read some of the same rows, so they are not made thin.
    constexpr int64_t kPixelsInBand = 500'000;
    constexpr int kFewestRows = 16;
    const int64_t read = std::ssize(resizing.rows.weights) * (resizing.right - resizing.left);
    const int64_t written = std::ssize(resizing.rows.first) * std::ssize(resizing.columns.first);
    bands_ = std::max<int64_t>(std::min<int64_t>((read + 6 * written) / kPixelsInBand, height / kFewestRows), 1);
  }

  std::span<const std::uint32_t> step_ends() const override { return {&bands_, 1}; }

  void run_tile(std::size_t /*step*/, std::uint32_t band, int slot) const override {
    Worker& worker = workers_[slot];
    if (!worker.resampler) worker.resampler.emplace(resizing_);
    const auto first_row = [&](int64_t index) { return static_cast<int>(index * height_ / bands_); };
    for (int y = first_row(band), end = first_row(band + 1); y < end; ++y) {
      if (y < top_ || y - top_ >= std::ssize(resizing_.rows.first)) {
        writer_.pad(y);
      } else {
        writer_.write(y, worker.resampler->row(y - top_), worker.line);
      }
    }
  }

 private:
  struct Worker {
    std::optional<Resampler> resampler;
    std::vector<std::uint8_t> line;
  };

  const Resizing& resizing_;
  const InputWriter& writer_;
  int top_;
  int height_;
  std::uint32_t bands_;
  mutable std::vector<Worker> workers_;  // one for each slot
};

Box box_of(double x0, double y0, double x1, double y1) {
  return {static_cast<float>(x0), static_cast<float>(y0), static_cast<float>(x1), static_cast<float>(y1)};
}

}  // namespace

PreparedImage prepare_with(const Image& image, const TensorInfo& input, const Preprocess& preprocess,
                           const PrepareOptions& options) {
  check_preprocess(preprocess);
  const PictureInput axes(input);
  Size size = input_size(input, axes, preprocess, image.size());
  const AxisPlacement x = place_axis(preprocess, image.width(), size.width, image.height(), size.height);
  const AxisPlacement y = place_axis(preprocess, image.height(), size.height, image.width(), size.width);
  for (const auto& [length, axis] : {std::pair(&size.height, axes.height_axis), {&size.width, axes.height_axis + 1}}) {
    if (input.shape[axis] == kFreeAxis) *length += (options.multiple - *length % options.multiple) % options.multiple;
  }

  Tensor tensor(input.dtype, axes.shape_for(size));
  in_context([] { return "resizing the picture"; },
             [&] {
               const pixels::Kernels& kernels = pixels::kernels_for(options.isa);
               const Resizing resizing =
                   plan_resizing(kernels, image, x, y, preprocess.interpolation.value_or(Interpolation::kAntialias));
               const InputWriter writer(kernels, tensor, input, preprocess, x.offset, x.count);
               run_on_pool(RowBands(resizing, writer, y.offset, size.height, options.threads),
                           {.threads = options.threads});
             });
  return {std::move(tensor),
          {box_of(x.start, y.start, x.end, y.end), box_of(x.offset, y.offset, x.offset + x.count, y.offset + y.count),
           size}};
}

PreparedImage prepare(const Image& image, const TensorInfo& input, const Preprocess& preprocess, int threads) {
  if (threads < 1) invalid_argument("threads is {}, but must be at least 1", threads);
  return prepare_with(image, input, preprocess, {.threads = std::min(threads, thread_count())});
}

}  // namespace tercel
