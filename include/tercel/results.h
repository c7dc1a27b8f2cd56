#pragma once

#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tercel/image.h"
#include "tercel/tensor.h"

namespace tercel {

// All positions are in the picture's pixels, and all scores lie in 0..1.

struct Class {
  int id = 0;         ///< The position in the model's output.
  std::string label;  ///< Empty if the class has none.
  float score = 0;
};

struct Keypoint {
  float x = 0;
  float y = 0;
  float score = 1;  ///< 0 for a point that was not found.
};

struct Detection {
  int id = 0;
  std::string label;
  float score = 0;
  Box box;
  /// Of a face: the eyes, the nose and the corners of the mouth, each pair from left to right in the picture.
  std::vector<Keypoint> keypoints;
};

struct Pose {
  float score = 0;
  Box box;
  /// COCO's 17: the nose, then the left and right eye, ear, shoulder, elbow, wrist, hip, knee and ankle.
  std::vector<Keypoint> keypoints;
};

/// The pixels of one class.
struct Segment {
  int id = 0;
  std::string label;
  float share = 0;  ///< Of the mask's area.
  Box box;
};

struct Segmentation {
  /// The class of each pixel inside `box`, as [height, width]: uint8, or int32 for more than 256 classes.
  Tensor mask;
  Box box;                        ///< The part of the picture that the model saw.
  std::vector<Segment> segments;  ///< The classes that occur, largest first.
};

/// A vector of length 1.
using Embedding = std::vector<float>;

/// What a task gives, in the order of `TaskKind`. Lists have their best entry first.
using Result = std::variant<std::vector<Class>, std::vector<Detection>, std::vector<Pose>, Segmentation, Embedding>;

/// One line: an object with the one key "classes", "detections", "poses", "segments" or "embedding".
TERCEL_API std::string to_json(const Result& result);

/// A new RGB picture with the results drawn on it.
TERCEL_API Image draw(const Image& image, const Result& result);
TERCEL_API Image draw(const Image& image, std::span<const Result> results);

}  // namespace tercel
