// Writing pictures: JPEG by libjpeg-turbo, and PNG by libpng.
#include <cstdio>  // before jpeglib.h, which needs it

#include <jpeglib.h>
#include <png.h>
#include <strings.h>

#include <cstdlib>

#include "base/file.h"
#include "image/decoders.h"
#include "tercel/image.h"

namespace tercel {
namespace {

std::string encode_jpeg(Tensor rgb) {
  struct Encoder {
    jpeg_compress_struct jpeg{};
    jpeg_error_mgr errors{};
    std::jmp_buf jump{};
    unsigned char* bytes = nullptr;
    unsigned long size = 0;
  } encoder;
  jpeg_compress_struct& jpeg = encoder.jpeg;
  jpeg.err = jpeg_std_error(&encoder.errors);
  jpeg.client_data = &encoder;
  encoder.errors.error_exit = [](j_common_ptr common) {
    std::longjmp(static_cast<Encoder*>(common->client_data)->jump, 1);
  };
  JSAMPROW row = rgb.values<std::uint8_t>().data();
  const bool done = ends_without_jump(encoder.jump, [&] {
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &encoder.bytes, &encoder.size);
    jpeg.image_height = rgb.shape()[0];
    jpeg.image_width = rgb.shape()[1];
    jpeg.input_components = 3;
    jpeg.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, 90, TRUE);
    jpeg_start_compress(&jpeg, TRUE);
    for (; jpeg.next_scanline < jpeg.image_height; row += std::size_t{3} * jpeg.image_width) {
      jpeg_write_scanlines(&jpeg, &row, 1);
    }
    jpeg_finish_compress(&jpeg);
  });
  if (jpeg.dest != nullptr) jpeg.dest->term_destination(&jpeg);  // says where the bytes are, after a failure too
  jpeg_destroy_compress(&jpeg);
  const std::unique_ptr<unsigned char, decltype(&std::free)> bytes(encoder.bytes, std::free);
  if (!done) fail(ErrorKind::kLimit, "the picture is too large for a JPEG file; save it as a PNG");
  return {bytes.get(), bytes.get() + encoder.size};
}

std::string encode_png(const Tensor& rgb) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<png_uint_32>(rgb.shape()[1]),
                .height = static_cast<png_uint_32>(rgb.shape()[0]),
                .format = PNG_FORMAT_RGB,
                .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, rgb.data(), 0, nullptr) == 0) {
    fail(ErrorKind::kLimit, "the picture cannot be made a PNG file ({})", &png.message[0]);
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace

void Image::save(const std::filesystem::path& path) const {
  in_file(path, [&] {
    const auto ends_in = [&](const char* extension) { return strcasecmp(path.extension().c_str(), extension) == 0; };
    if (!ends_in(".jpg") && !ends_in(".jpeg") && !ends_in(".png")) {
      invalid_argument("a picture is saved as JPEG or PNG; give a name that ends in .jpg or .png");
    }
    write_file(path, {ends_in(".png") ? encode_png(to_array()) : encode_jpeg(to_array())});
  });
}

}  // namespace tercel
