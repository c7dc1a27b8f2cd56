#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "tercel/preprocess.h"
#include "tercel/tensor.h"

namespace tercel {

/// Named by the order of the bytes in memory.
enum class PixelFormat : std::uint8_t {
  kRgb,
  kBgr,
  kRgba,
  kBgra,
  kGray,
  kGray16,  ///< In the CPU's byte order.
  kNv12,    ///< Two planes: Y, and at half the width and height, pairs of U and V.
  kNv21,    ///< The same with pairs of V and U.
  kI420,    ///< Three planes: Y, and at half the width and height, U and V.
  kYuyv,    ///< Two pixels share four bytes.
  kUyvy,
  kBayerRggb,  ///< One byte a pixel; the name gives the first two of the top row, then those of the next.
  kBayerBggr,
  kBayerGrbg,
  kBayerGbrg,
};

enum class YuvMatrix : std::uint8_t { kBt601, kBt709 };
/// "bt601" or "bt709".
TERCEL_API YuvMatrix yuv_matrix_named(std::string_view name);

/// What a format's numbers mean.
struct PixelEncoding {
  YuvMatrix matrix = YuvMatrix::kBt601;
  bool full_range = false;  ///< Y is 0..255, and not 16..235.
  int bits = 16;            ///< How many of the low bits of gray16 are used, such as 12 for a camera's Mono12.
};

/// Such as "bgra".
TERCEL_API std::string_view name_of(PixelFormat format);
TERCEL_API PixelFormat pixel_format_named(std::string_view name);

/// No picture may have more pixels.
inline constexpr std::int64_t kMaxPixels = 256'000'000;

/// A rectangle. A picture's top left corner is (0, 0), and its bottom right corner is (width, height).
struct Box {
  float x0 = 0;
  float y0 = 0;
  float x1 = 0;
  float y1 = 0;
  bool operator==(const Box&) const = default;
};

/// Rows of bytes in the caller's memory.
struct Plane {
  const void* data = nullptr;     ///< The top row.
  std::ptrdiff_t row_stride = 0;  ///< Bytes from one row to the next; negative if they are stored bottom up.
};

struct PixelSource;

/// A picture. It never writes to its pixels, and copies share them. Memory that it wraps must outlive it and its
/// copies, unless `owner` keeps that memory alive.
class TERCEL_API Image {
 public:
  /// Wraps an array with any strides, shaped as in OpenCV: [height, width, channels]; [height, width] for gray and
  /// Bayer; [height * 3 / 2, width] for NV12, NV21 and I420; [height, width, 2] for YUYV and UYVY. It is uint8, but
  /// uint16 for gray16.
  Image(const TensorView& array, PixelFormat format, std::shared_ptr<const void> owner = {},
        const PixelEncoding& encoding = {});
  /// Wraps a frame, with as many planes as its format has.
  Image(const std::vector<Plane>& planes, Size size, PixelFormat format, std::shared_ptr<const void> owner = {},
        const PixelEncoding& encoding = {});
  /// Wraps an array for each plane, with any strides: [height, width], and for chroma half of both, with an axis of 2
  /// if it comes in pairs.
  static Image from_planes(const std::vector<TensorView>& planes, PixelFormat format,
                           std::shared_ptr<const void> owner = {}, const PixelEncoding& encoding = {});

  /// Reads a JPEG, PNG or BMP file, told by its contents, and turns it upright as its EXIF orientation says.
  /// The result is gray, rgb or rgba. A file that is cut short or damaged is refused. A large JPEG picture
  /// is decoded only as finely as each use needs.
  static Image open(const std::filesystem::path& path);
  /// The same, for a file's bytes.
  static Image decode(std::span<const std::byte> bytes);

  int width() const { return size_.width; }
  int height() const { return size_.height; }
  Size size() const { return size_; }
  PixelFormat format() const { return format_; }

  /// The part inside `box`, whose edges are rounded to whole pixels and clipped to the picture. Nothing is copied.
  Image crop(const Box& box) const;
  /// The edges that `crop` takes for `box`. It is an error if they hold no pixel.
  Box whole_pixels(const Box& box) const;

  /// The same picture in memory that nobody else writes to, so that the caller's may be used again.
  Image copy() const;

  /// A new uint8 array of [height, width, channels], or [height, width] for gray, which is BT.601 luma.
  /// Alpha is dropped, or added as 255. A camera's format is given only for a whole picture that has it.
  Tensor to_array(PixelFormat format = PixelFormat::kRgb) const;

  /// Writes a JPEG or PNG file, as the extension says, whole or not at all.
  void save(const std::filesystem::path& path) const;

 private:
  friend struct ImagePart;
  explicit Image(std::shared_ptr<const PixelSource> source);

  std::shared_ptr<const PixelSource> source_;
  int left_ = 0;
  int top_ = 0;
  Size size_;
  PixelFormat format_;
};

/// Where a picture was put in a model's input: its part `picture` fills the part `input`.
struct Placement {
  Box picture;
  Box input;
  Size input_size;  ///< With the padding.

  /// Takes a box in the input's pixels to the picture's.
  Box to_picture(const Box& box) const {
    const float x_scale = (picture.x1 - picture.x0) / (input.x1 - input.x0);
    const float y_scale = (picture.y1 - picture.y0) / (input.y1 - input.y0);
    return {picture.x0 + (box.x0 - input.x0) * x_scale, picture.y0 + (box.y0 - input.y0) * y_scale,
            picture.x0 + (box.x1 - input.x0) * x_scale, picture.y0 + (box.y1 - input.y0) * y_scale};
  }
};

struct PreparedImage {
  Tensor tensor;
  Placement placement;
};

/// Makes a model's `input` from a picture, in one pass and with the same bytes on every CPU and any number of threads.
/// `preprocess` is taken at its word: `choose_preprocess` in tercel/tasks.h finds the one that a model needs.
TERCEL_API PreparedImage prepare(const Image& image, const TensorInfo& input, const Preprocess& preprocess,
                                 int threads = 1);

}  // namespace tercel
