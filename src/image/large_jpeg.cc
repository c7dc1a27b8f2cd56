#include "image/large_jpeg.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <limits>

#include "image/decoders.h"

namespace tercel {
namespace {

// How many pixels the shorter side of the last picture was needed with.
std::atomic<float> last_needed_side{224};

int reduction_for(double shrinking) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp(shrinking, 1.0, 8.0))));
}

}  // namespace

bool LargeJpeg::is_large(Size size) { return std::int64_t{size.width} * size.height > 640 * 640; }

int LargeJpeg::likely_reduction(Size size) {
  if (!is_large(size)) return 1;
  return reduction_for(static_cast<float>(std::min(size.width, size.height)) / last_needed_side);
}

LargeJpeg::LargeJpeg(SharedBytes file, int orientation, int reduction, const Image& first)
    : file_(std::move(file)), orientation_(orientation) {
  levels_[std::countr_zero(static_cast<unsigned>(reduction))] = first;
}

Image LargeJpeg::reduced(int reduction) {
  const std::lock_guard lock(mutex_);
  std::optional<Image>& level = levels_[std::countr_zero(static_cast<unsigned>(reduction))];
  if (!level) {
    const FileBytes file(reinterpret_cast<const std::uint8_t*>(file_.data), file_.size);
    level = own_picture(turned_upright(decode_jpeg(file, [&](Size) { return reduction; }).pixels, orientation_));
  }
  return *level;
}

DecodedPart decoded_part(const Image& image, double shrinking) {
  const ImagePart part(image);
  const Size size = part.source.size;
  last_needed_side = shrinking <= 1 ? std::numeric_limits<float>::max()
                                    : static_cast<float>(std::min(size.width, size.height) / shrinking);
  const int reduction = reduction_for(shrinking);
  const Image whole = part.source.file->reduced(reduction);
  // The last pixel of a reduced row or column is partly outside the picture, and turning may have made it the first.
  const auto [mirrored, upside_down] = reversed_axes(part.source.file->orientation());
  const double scale = 1.0 / reduction;
  const double x0 = part.left * scale + (mirrored ? whole.width() - size.width * scale : 0);
  const double y0 = part.top * scale + (upside_down ? whole.height() - size.height * scale : 0);
  const Box box{static_cast<float>(std::floor(x0)), static_cast<float>(std::floor(y0)),
                static_cast<float>(std::ceil(x0 + image.width() * scale)),
                static_cast<float>(std::ceil(y0 + image.height() * scale))};
  return {whole.crop(box), reduction, x0 - box.x0, y0 - box.y0};
}

}  // namespace tercel
