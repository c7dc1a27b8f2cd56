// JPEG, by libjpeg-turbo.
#include <cstdio>  // before jpeglib.h, which needs it

#include <jpeglib.h>

#include <jerror.h>

#include <array>
#include <vector>

#include "base/memory.h"
#include "image/decoders.h"
#include "image/pixels.h"

namespace tercel {
namespace {

class JpegDecoder {
 public:
  JpegDecoder() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = stop;
    errors_.emit_message = stop_if_pixels_are_lost;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }

  DecodedPicture decode(FileBytes file, const std::function<int(Size)>& reduction_for) {
    call([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, file.data(), file.size());
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&jpeg_, TRUE);
    });
    check_picture_size(jpeg_.image_width, jpeg_.image_height);
    const int channels = jpeg_.num_components == 1 ? 1 : 3;
    // A file of several scans is held whole, as 16-bit coefficients.
    const int bytes_per_pixel = channels + (jpeg_has_multiple_scans(&jpeg_) != 0 ? 2 * jpeg_.num_components : 0);
    check_memory(std::uint64_t{jpeg_.image_width} * jpeg_.image_height * bytes_per_pixel, "the picture");
    const Size size{static_cast<int>(jpeg_.image_width), static_cast<int>(jpeg_.image_height)};
    const int reduction = reduction_for(size);
    jpeg_.scale_num = 1;
    jpeg_.scale_denom = reduction;
    call([&] { jpeg_calc_output_dimensions(&jpeg_); });
    DecodedPicture picture{Tensor(DType::kUint8, {jpeg_.output_height, jpeg_.output_width, channels}), exif(), size,
                           reduction};

    const bool inks = jpeg_.num_components == 4;
    jpeg_.out_color_space = inks ? JCS_CMYK : channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    std::vector<std::uint8_t> ink_row(inks ? std::size_t{4} * jpeg_.output_width : 0);
    std::uint8_t* row = picture.pixels.values<std::uint8_t>().data();
    call([&] {
      jpeg_start_decompress(&jpeg_);
      for (; jpeg_.output_scanline < jpeg_.output_height; row += std::size_t{jpeg_.output_width} * channels) {
        JSAMPROW target = inks ? ink_row.data() : row;
        jpeg_read_scanlines(&jpeg_, &target, 1);
        inks_to_rgb(ink_row, row);
      }
      jpeg_finish_decompress(&jpeg_);
    });
    return picture;
  }

 private:
  // Each scan is a pass over the whole picture, and may take only a few bytes of the file. Encoders write about ten.
  static constexpr int kMaxScans = 100;

  // CMYK is stored as Photoshop does it, where 255 is no ink.
  static void inks_to_rgb(const std::vector<std::uint8_t>& inks, std::uint8_t* rgb) {
    for (std::size_t i = 0; i < inks.size(); i += 4) {
      for (int color = 0; color < 3; ++color) *rgb++ = (inks[i + color] * inks[i + 3] + 127) / 255;
    }
  }

  static JpegDecoder& owner(j_common_ptr jpeg) { return *static_cast<JpegDecoder*>(jpeg->client_data); }

  [[noreturn]] static void stop(j_common_ptr jpeg) { std::longjmp(owner(jpeg).jump_, 1); }

  // libjpeg only warns where data is missing, and fills in gray. Sound files from real cameras raise the others.
  static void stop_if_pixels_are_lost(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    const bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                          code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless) stop(jpeg);
  }

  static void stop_after_too_many_scans(j_common_ptr jpeg) {
    if (owner(jpeg).jpeg_.input_scan_number > kMaxScans) stop(jpeg);
  }

  template <class Calls>
  void call(const Calls& calls) {
    if (ends_without_jump(jump_, calls)) return;
    if (jpeg_.input_scan_number > kMaxScans) {
      fail(ErrorKind::kLimit, "this JPEG file is past the limit of {} scans; save it again", kMaxScans);
    }
    std::array<char, JMSG_LENGTH_MAX> reason{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), reason.data());
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) fail(ErrorKind::kLimit, "out of memory for the picture");
    if (errors_.msg_code == JERR_BAD_PRECISION || errors_.msg_code == JERR_SOF_UNSUPPORTED) {
      unsupported("this kind of JPEG file is not supported ({}); save it as an 8-bit JPEG or a PNG", reason.data());
    }
    damaged_picture("JPEG", reason.data());
  }

  std::string exif() const {
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(kExifPrefix)) return std::string(data.substr(kExifPrefix.size()));
    }
    return {};
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{stop_after_too_many_scans};
  std::jmp_buf jump_{};
};

}  // namespace

DecodedPicture decode_jpeg(FileBytes file, const std::function<int(Size)>& reduction_for) {
  return JpegDecoder().decode(file, reduction_for);
}

}  // namespace tercel
