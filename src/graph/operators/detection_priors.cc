// PriorBox: the same few boxes around each cell of a grid that is laid over a picture.
//
//   inputs:   the grid's (height, width) and the picture's
//   output:   [2, cells * boxes * 4]: corners (x0, y0, x1, y1), in which the picture is 1 by 1, and then variances
//   "boxes":  their corners, in pixels from a cell's centre
//   "steps":  the pixels from one centre to the next, along x and y; zeros spread the grid over the picture, and a
//             negative step spreads it over its height
//   "offset": where the first centre lies, in steps
//   "in_heights":  boxes and steps count picture heights, not pixels
//   "trimmed":     the number of leading boxes whose near corner is raised to 0, and whose far one is lowered to 1
//   "clip":        holds all corners within 0 to 1
#include "graph/operators/detection.h"

namespace tercel::ir {
namespace {

using Floats = std::vector<float>;

Types infer_priors(const Call& call) {
  const Attributes& attributes = call.attributes();
  const auto numbers = std::ssize(attributes.get<Floats>("boxes"));
  if (numbers % 4 != 0 || attributes.get<Floats>("steps").size() != 2 ||
      attributes.get<Floats>("variances").size() != 4) {
    invalid_model("it needs 4 numbers for each box, 2 steps and 4 variances");
  }
  Ints grid = call.ints(0);
  if (grid.size() != 2 || call.ints(1).size() != 2) invalid_model("each input must be a height and a width");
  for (int64_t& length : grid) {
    if (length < 0 && length != kUnknown) invalid_model("the grid has the length {}", length);
    if (length == kUnknown) length = kFreeAxis;
  }
  return {{DType::kFloat32, {2, element_count(Shape{grid[0], grid[1], numbers})}}};
}

void evaluate_priors(const Call& call, std::span<Tensor> outputs) {
  const Attributes& attributes = call.attributes();
  const auto& boxes = attributes.get<Floats>("boxes");
  const auto& variances = attributes.get<Floats>("variances");
  const Ints grid = call.ints(0);
  const Floats size = to_vector<float>(call.tensor(1));
  const std::array picture = {size[1], size[0]};
  const float unit = attributes.flag("in_heights") ? size[0] : 1;
  Floats steps = attributes.get<Floats>("steps");
  const bool spread = steps == Floats{0, 0};
  for (int axis = 0; axis < 2; ++axis) {
    steps[axis] = spread ? picture[axis] / static_cast<float>(grid[1 - axis]) : steps[axis] * unit;
    if (steps[axis] < 0) steps[axis] = size[0] / static_cast<float>(grid[0]);
  }
  const float offset = attributes.get("offset", 0.5F);
  const int64_t trimmed = attributes.integer("trimmed", 0);
  const bool clip = attributes.flag("clip");
  const std::span<float> numbers = outputs[0].values<float>();
  std::size_t next = 0;
  for_each_index(grid, [&](const Ints& cell) {
    for (int64_t i = 0; i < std::ssize(boxes); ++i, ++next) {
      const int64_t axis = i % 2;
      float corner = ((static_cast<float>(cell[1 - axis]) + offset) * steps[axis] + boxes[i] * unit) / picture[axis];
      if (i / 4 < trimmed) corner = i % 4 < 2 ? std::max(corner, 0.F) : std::min(corner, 1.F);
      numbers[next] = clip ? std::clamp(corner, 0.F, 1.F) : corner;
      numbers[numbers.size() / 2 + next] = variances[i % 4];
    }
  });
}

}  // namespace

Operator prior_box_operator() {
  return {.name = "PriorBox",
          .min_inputs = 2,
          .max_inputs = 2,
          .parameters = {0, 1},
          .attributes = {"boxes", "clip", "in_heights", "offset", "steps", "trimmed", "variances"},
          .infer = infer_priors,
          .evaluate = evaluate_priors};
}

}  // namespace tercel::ir
