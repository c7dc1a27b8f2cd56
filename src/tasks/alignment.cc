#include "tasks/alignment.h"

#include <algorithm>
#include <cmath>
#include <complex>

#include "base/error.h"
#include "base/tensor.h"
#include "image/pixels.h"

namespace tercel::tasks {
namespace {

// A position is x + iy, so that turning and scaling is one multiplication.
using Position = std::complex<double>;

// In a picture of 96x112, counting from the centre of the first pixel.
constexpr std::array<Position, 5> kUsualLandmarks = {
    {{30.2946, 51.6963}, {65.5318, 51.5014}, {48.0252, 71.7366}, {33.5493, 92.3655}, {62.7299, 92.2041}}};

// From the aligned face's pixels to the picture's.
struct Similarity {
  Position factor;
  Position shift;
  Position operator()(Position in_face) const { return factor * in_face + shift; }
};

// The reverse of the one that takes the landmarks nearest to their places, by least squares.
Similarity fit_landmarks(std::span<const Keypoint> landmarks, Size size, std::string_view decoder) {
  // ArcFace keeps that picture's proportions and widens it; SphereFace's successors stretch it.
  const double y_scale = size.height / 112.0;
  const double x_scale = decoder == "sphereface" ? size.width / 96.0 : y_scale;
  std::array<Position, 5> places;
  Position found_centre;
  Position usual_centre;
  for (std::size_t i = 0; i < places.size(); ++i) {
    places[i] = {(kUsualLandmarks[i].real() - 48) * x_scale + size.width / 2.0, kUsualLandmarks[i].imag() * y_scale};
    usual_centre += places[i] / 5.0;
    found_centre += Position(landmarks[i].x, landmarks[i].y) / 5.0;
  }
  Position product;
  double spread = 0;
  for (std::size_t i = 0; i < places.size(); ++i) {
    const Position found = Position(landmarks[i].x, landmarks[i].y) - found_centre;
    product += (places[i] - usual_centre) * std::conj(found);
    spread += std::norm(found);
  }
  const Position factor = spread * std::conj(product) / std::norm(product);
  if (const bool usable = std::norm(factor) > 1e-6 && std::norm(factor) < 1e12; !usable) {
    invalid_argument(
        "the landmarks are not those of a face; give the eyes, the nose and the corners of the mouth, in pixels");
  }
  return {factor, found_centre - factor * usual_centre};
}

// The part of the picture that the face covers.
Box face_bounds(const Similarity& to_picture, Size size) {
  const Position centre = to_picture({size.width / 2.0, size.height / 2.0});
  const double across = std::abs(to_picture.factor.real()) / 2;
  const double down = std::abs(to_picture.factor.imag()) / 2;
  const double margin = 2 + 2 * (across + down);
  const double x = across * size.width + down * size.height + margin;
  const double y = down * size.width + across * size.height + margin;
  return {static_cast<float>(centre.real() - x), static_cast<float>(centre.imag() - y),
          static_cast<float>(centre.real() + x), static_cast<float>(centre.imag() + y)};
}

}  // namespace

Image aligned_face(const Image& image, std::span<const Keypoint> landmarks, Size size, std::string_view decoder) {
  if (landmarks.size() != kUsualLandmarks.size()) {
    invalid_argument("there are {} landmarks, but a face has 5: the eyes, the nose and the corners of the mouth",
                     landmarks.size());
  }
  const Similarity to_picture = fit_landmarks(landmarks, size, decoder);
  const Box bounds = image.whole_pixels(face_bounds(to_picture, size));
  const Image part = image.crop(bounds);
  // A large face is first averaged down, so that no pixel of it is skipped.
  const double shrinking = std::max(std::abs(to_picture.factor) / 1.5, 1.0);
  const int width = static_cast<int>(std::ceil(part.width() / shrinking));
  const int height = static_cast<int>(std::ceil(part.height() / shrinking));
  const Tensor source =
      prepare(part, {"face", {height, width, 3}, DType::kUint8, "NHWC"}, {.interpolation = Interpolation::kArea})
          .tensor;
  const std::uint8_t* rgb = source.values<std::uint8_t>().data();
  const double x_scale = static_cast<double>(width) / part.width();
  const double y_scale = static_cast<double>(height) / part.height();

  Tensor face = zeros(DType::kUint8, {size.height, size.width, 3});
  std::uint8_t* target = face.values<std::uint8_t>().data();
  for (int row = 0; row < size.height; ++row) {
    Position place = to_picture({0, static_cast<double>(row)}) - Position(bounds.x0 - 0.5, bounds.y0 - 0.5);
    for (int column = 0; column < size.width; ++column, target += 3, place += to_picture.factor) {
      if (place.real() < 0 || place.imag() < 0 || place.real() > part.width() || place.imag() > part.height()) continue;
      // In 256ths of a pixel.
      const auto fixed = [](double position, int length) {
        return static_cast<int>(std::clamp(position - 0.5, 0.0, length - 1.0) * 256);
      };
      const int x = fixed(place.real() * x_scale, width);
      const int y = fixed(place.imag() * y_scale, height);
      const std::uint8_t* upper = rgb + 3 * (std::ptrdiff_t{y / 256} * width + x / 256);
      const std::uint8_t* lower = y % 256 == 0 ? upper : upper + std::ptrdiff_t{3} * width;
      const int next = x % 256 == 0 ? 0 : 3;
      const auto mix = [](int a, int b, int share) { return a * 256 + (b - a) * share; };
      for (int c = 0; c < 3; ++c) {
        target[c] =
            (mix(mix(upper[c], upper[c + next], x % 256), mix(lower[c], lower[c + next], x % 256), y % 256) + 32768) >>
            16;
      }
    }
  }
  return own_picture(face);
}

}  // namespace tercel::tasks
