#include "tasks/decoding.h"

#include <map>

#include "image/picture_input.h"

namespace tercel::tasks {

Evidence::Evidence(const Model& model, std::span<const Tensor> tensors, const TaskOptions& options,
                   const Placement& placement)
    : model(model),
      options(options),
      placement(placement),
      input(placement.input_size),
      channels_last(PictureInput(model.inputs()[0]).channels_last()) {
  for (const Tensor& tensor : tensors) outputs.emplace_back(tensor, model.outputs()[outputs.size()]);
}

std::vector<Table> Evidence::tables() const {
  std::vector<Table> all;
  for (const Output& output : outputs) {
    if (!output.table()) return {};
    all.push_back(*output.table());
  }
  return all;
}

std::vector<std::vector<Grid>> Evidence::grids() const {
  std::map<int64_t, std::vector<Grid>, std::greater<>> by_cells;
  for (const Output& output : outputs) {
    const std::optional<Grid> grid = output.grid(input, channels_last);
    if (!grid) return {};
    by_cells[grid->table.rows].push_back(*grid);
  }
  std::vector<std::vector<Grid>> levels;
  for (auto& level : by_cells) levels.push_back(std::move(level.second));
  return levels;
}

Box Evidence::in_picture(const ir::Corners& box) const {
  const Box free = placement.to_picture({box.x0, box.y0, box.x1, box.y1});
  const Box& seen = placement.picture;
  return {std::clamp(free.x0, seen.x0, seen.x1), std::clamp(free.y0, seen.y0, seen.y1),
          std::clamp(free.x1, seen.x0, seen.x1), std::clamp(free.y1, seen.y0, seen.y1)};
}

Keypoint Evidence::in_picture(const Keypoint& point) const {
  const Box place = placement.to_picture({point.x, point.y, point.x, point.y});
  return {place.x0, place.y0, std::clamp(point.score, 0.F, 1.F)};
}

std::string Evidence::label_of(int id) const { return find_label(options.labels, options.label_offset, id); }

std::string describe_outputs(const Model& model) {
  std::vector<std::string> outputs;
  for (const TensorInfo& output : model.outputs()) outputs.push_back(describe(output.dtype, output.shape));
  return fmt::format("{}", fmt::join(outputs, ", "));
}

void check_label_count(int64_t count, int64_t classes, std::optional<int> offset) {
  if (count == 0) return;
  if (!offset && count != classes) {
    invalid_argument(
        "there are {0} labels, but the model has {1} classes; check that they are this model's labels. If the {2} with "
        "{3} that the {4}, such as a background class, give label_offset={5} (--label-offset {5})",
        count, classes, count > classes ? "labels start" : "model starts", std::abs(count - classes),
        count > classes ? "model lacks" : "labels lack", count - classes);
  }
  if (offset && (classes + *offset > count || classes + *offset <= 0)) {
    invalid_argument("with label_offset={}, the model's last class ({}) would have label {}, but the labels are 0..{}",
                     *offset, classes - 1, classes - 1 + *offset, count - 1);
  }
}

std::string find_label(const std::vector<std::string>& labels, std::optional<int> offset, int id) {
  const int64_t position = int64_t{id} + offset.value_or(0);
  return position < 0 || position >= std::ssize(labels) ? "" : labels[position];
}

bool is_one_list(const Shape& shape) {
  Shape one = shape;
  if (!one.empty() && one[0] == kFreeAxis) one[0] = 1;
  return element_count(one) > 0 && std::ranges::count(one, 1) + 1 >= std::ssize(one);
}

}  // namespace tercel::tasks
