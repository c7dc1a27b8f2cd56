// Telling a picture file's format, and turning its pixels upright.
#include <libexif/exif-data.h>

#include <memory>
#include <utility>

#include "base/file.h"
#include "base/strided.h"
#include "base/tensor.h"
#include "image/decoders.h"
#include "image/large_jpeg.h"

namespace tercel {
namespace {

DecodedPicture decode_any(std::span<const std::byte> bytes) {
  using namespace std::string_view_literals;
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  const FileBytes file(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  if (text.starts_with("\xFF\xD8")) return decode_jpeg(file, LargeJpeg::likely_reduction);
  if (text.starts_with("\x89PNG")) return decode_png(file);
  if (text.starts_with("BM")) return decode_bmp(file);
  if (text.empty()) invalid_argument("the file is empty; give a JPEG, PNG or BMP picture");

  struct Signature {
    std::size_t offset;
    std::string_view bytes;
    std::string_view name;
  };
  for (const auto& [offset, signature, name] :
       {Signature{0, "GIF8", "a GIF"}, Signature{8, "WEBP", "a WebP"}, Signature{0, "II*\0"sv, "a TIFF"},
        Signature{0, "MM\0*"sv, "a TIFF"}, Signature{4, "ftypavi", "an AVIF"}, Signature{4, "ftyphei", "a HEIC"},
        Signature{4, "ftyp", "a video"}}) {
    if (text.size() > offset && text.substr(offset).starts_with(signature)) {
      unsupported("this is {} file; convert it to a JPEG, PNG or BMP picture", name);
    }
  }
  invalid_argument("this is not a JPEG, PNG or BMP picture");
}

// 1 to 8. Like picture viewers, it takes data that cannot be read for 1, which is upright.
int exif_orientation(const std::string& exif) {
  if (exif.empty()) return 1;
  const std::string block = std::string(kExifPrefix) + exif;
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(exif_data_new(), exif_data_unref);
  if (!data) throw std::bad_alloc();
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), reinterpret_cast<const unsigned char*>(block.data()), block.size());
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr) return 1;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  ExifLong orientation = 1;
  if (entry->format == EXIF_FORMAT_SHORT && entry->size >= 2) orientation = exif_get_short(entry->data, order);
  if (entry->format == EXIF_FORMAT_LONG && entry->size >= 4) orientation = exif_get_long(entry->data, order);
  return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
}

// `keep` gives the file's bytes, for a picture that may be decoded again.
Image decode_picture(std::span<const std::byte> bytes, const std::function<SharedBytes()>& keep) {
  const DecodedPicture picture = decode_any(bytes);
  const int orientation = exif_orientation(picture.exif);
  Image decoded = own_picture(turned_upright(picture.pixels, orientation));
  if (!LargeJpeg::is_large(picture.size)) return decoded;
  const Size size = orientation >= 5 ? Size{picture.size.height, picture.size.width} : picture.size;
  PixelSource source(size, decoded.format(), {}, {});
  source.file = std::make_shared<LargeJpeg>(keep(), orientation, picture.reduction, decoded);
  source.unchanging = true;
  return ImagePart::whole(std::move(source));
}

}  // namespace

Tensor turned_upright(const Tensor& stored, int orientation) {
  if (orientation == 1) return stored;
  Shape shape = stored.shape();
  Ints strides = dense_strides(shape);
  const std::byte* first = bytes_of(stored);
  const auto reverse = [&](int axis) {
    first += (shape[axis] - 1) * strides[axis];
    strides[axis] = -strides[axis];
  };
  if (orientation >= 5) {
    std::swap(shape[0], shape[1]);
    std::swap(strides[0], strides[1]);
  }
  const auto [mirrored, upside_down] = reversed_axes(orientation);
  if (mirrored) reverse(1);
  if (upside_down) reverse(0);

  // In bands of one channel, so that the inner loops are long and a transposition stays in the cache.
  constexpr int64_t kBand = 64;
  Tensor upright(DType::kUint8, shape);
  const Ints dense = dense_strides(shape);
  for (int64_t top = 0; top < shape[0]; top += kBand) {
    copy_strided(first + top * strides[0], {1, strides[0], strides[1]}, bytes_of(upright) + top * dense[0],
                 {1, dense[0], dense[1]}, {shape[2], std::min(kBand, shape[0] - top), shape[1]}, 1);
  }
  return upright;
}

Image Image::decode(std::span<const std::byte> bytes) {
  return decode_picture(bytes, [&] { return SharedBytes::copy_of(bytes.data(), bytes.size()); });
}

Image Image::open(const std::filesystem::path& path) {
  return in_file(path, [&] {
    const SharedBytes file = read_file(path);
    return decode_picture({file.data, file.size}, [&] { return SharedBytes(file); });
  });
}

}  // namespace tercel
