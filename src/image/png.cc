// PNG, by libpng. Samples are taken as they are stored: gamma and colour profiles are not applied.
#include <png.h>

#include <algorithm>
#include <new>

#include "image/decoders.h"
#include "image/pixels.h"

namespace tercel {
namespace {

class PngDecoder {
 public:
  explicit PngDecoder(FileBytes file)
      : unread_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, stop, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  DecodedPicture decode() {
    if (info_ == nullptr) throw std::bad_alloc();
    call([&] {
      png_set_read_fn(png_, this, read);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      // Text and profiles are skipped, which spares inflating them.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT, reinterpret_cast<png_const_bytep>("eXIf"), 1);
      png_read_info(png_, info_);
    });
    const std::int64_t width = png_get_image_width(png_, info_);
    const std::int64_t height = png_get_image_height(png_, info_);
    check_picture_size(width, height);
    constexpr std::uint64_t kBestCompression = 1032;  // of deflate
    if (std::uint64_t{png_get_rowbytes(png_, info_)} * height > unread_.size() * kBestCompression) {
      damaged_picture("PNG", kEndsEarly);
    }
    int passes = 0;
    call([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      if ((png_get_color_type(png_, info_) & PNG_COLOR_MASK_ALPHA) != 0 ||
          png_get_valid(png_, info_, PNG_INFO_tRNS) != 0) {
        png_set_gray_to_rgb(png_);
      }
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const int channels = png_get_channels(png_, info_);
    Tensor pixels(DType::kUint8, {height, width, channels});
    std::uint8_t* top = pixels.values<std::uint8_t>().data();
    png_uint_32 exif_size = 0;
    png_bytep exif = nullptr;
    call([&] {
      for (std::int64_t i = 0; i < passes * height; ++i)
        png_read_row(png_, top + i % height * width * channels, nullptr);
      png_read_end(png_, info_);
      png_get_eXIf_1(png_, info_, &exif_size, &exif);
    });
    return {pixels, std::string(exif, exif + exif_size)};
  }

 private:
  [[noreturn]] static void stop(png_structp png, png_const_charp reason) {
    auto& self = *static_cast<PngDecoder*>(png_get_error_ptr(png));
    std::string_view(reason).copy(self.reason_.data(), self.reason_.size() - 1);
    std::longjmp(self.jump_, 1);
  }

  static void read(png_structp png, png_bytep target, std::size_t count) {
    FileBytes& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, kEndsEarly);
    std::copy_n(unread.begin(), count, target);
    unread = unread.subspan(count);
  }

  template <class Calls>
  void call(const Calls& calls) {
    if (!ends_without_jump(jump_, calls)) damaged_picture("PNG", reason_.data());
  }

  FileBytes unread_;
  std::array<char, 200> reason_{};
  std::jmp_buf jump_{};
  png_structp png_;
  png_infop info_;
};

}  // namespace

DecodedPicture decode_png(FileBytes file) { return PngDecoder(file).decode(); }

}  // namespace tercel
