// People's skeletons, from OpenPose, MoveNet and YOLO.
#include <cmath>

#include "graph/task.h"
#include "tasks/detect/heads.h"
#include "tasks/part_affinity.h"

namespace tercel::tasks {
namespace {

constexpr int kPoints = 17;
using Poses = std::optional<std::vector<Pose>>;  // none if the outputs are not the family's

// Takes the points from the input's pixels to the picture's, and puts the box around those that were found.
void place_in_picture(Pose& pose, const Evidence& evidence) {
  constexpr float kFar = std::numeric_limits<float>::max();
  ir::Corners box{kFar, kFar, -kFar, -kFar};
  for (Keypoint& point : pose.keypoints) {
    if (point.score == 0) continue;
    box = {std::min(box.x0, point.x), std::min(box.y0, point.y), std::max(box.x1, point.x), std::max(box.y1, point.y)};
    point = evidence.in_picture(point);
  }
  pose.box = box.x0 <= box.x1 ? evidence.in_picture(box) : Box();
  pose.score = std::clamp(pose.score, 0.F, 1.F);
}

// Heatmaps and fields are two outputs, or one with the heatmaps first. Others, such as pooled heatmaps, are not needed.
Poses read_openpose(const Evidence& evidence) {
  const auto levels = evidence.grids();
  if (levels.size() != 1) return std::nullopt;
  std::vector<Table> maps;
  for (const Grid& grid : levels[0]) maps.push_back(grid.table);
  if (const auto both = with_columns(maps, kHeatmaps + kAffinityFields))
    maps = {both->part(0, kHeatmaps), both->from(kHeatmaps)};
  const auto heatmaps = with_columns(maps, kHeatmaps);
  const auto fields = with_columns(maps, kAffinityFields);
  if (!heatmaps || !fields) return std::nullopt;
  const Size grid = levels[0][0].size;
  const auto stride = static_cast<float>(stride_of(evidence.input, grid));
  std::vector<Pose> poses = group_joints(*heatmaps, *fields, grid);
  for (Pose& pose : poses) {
    for (Keypoint& point : pose.keypoints) point = {point.x * stride, point.y * stride, point.score};
    place_in_picture(pose, evidence);
  }
  return poses;
}

// Each point is y, x and a score, in fractions of the input. For several people, a row has them all, a box and a score.
Poses read_movenet(const Evidence& evidence) {
  const std::vector<Table> tables = evidence.tables();
  if (tables.size() != 1) return std::nullopt;
  Table people = tables[0];
  const bool single = people.rows == kPoints && people.columns == 3;
  if (single) people = {people.numbers, 0, 1, 3 * kPoints, 3 * kPoints};
  if (!single && (people.columns != 3 * kPoints + 5 || people.rows > 100)) return std::nullopt;
  const auto [width, height] = std::pair<float, float>(evidence.input.width, evidence.input.height);
  std::vector<Pose> poses(people.rows);
  for (int row = 0; row < people.rows; ++row) {
    Pose& pose = poses[row];
    for (int i = 0; i < 3 * kPoints; i += 3) {
      pose.keypoints.push_back({people(row, i + 1) * width, people(row, i) * height, people(row, i + 2)});
      pose.score += people(row, i + 2) / kPoints;
    }
    if (!single) pose.score = people(row, 3 * kPoints + 4);
    place_in_picture(pose, evidence);
    if (!single) pose.box = evidence.in_picture(corner_boxes(people.part(3 * kPoints, 4), evidence.input, true)(row));
  }
  return poses;
}

Poses read_yolo_poses(const Evidence& evidence) {
  const Heads heads = read_yolov8_pose(evidence);
  if (heads.heads.empty()) return std::nullopt;
  std::vector<Pose> poses;
  for (Detection& person : select_boxes(heads, evidence))
    poses.push_back({person.score, person.box, std::move(person.keypoints)});
  return poses;
}

struct PoseFamily {
  std::string_view name;
  Poses (*read)(const Evidence&);
  float threshold;
};
// OpenPose has let through only joints that are clear.
constexpr auto kPoseFamilies = std::to_array<PoseFamily>(
    {{"openpose", read_openpose, 0}, {"movenet", read_movenet, 0.25F}, {"yolov8_pose", read_yolo_poses, 0.25F}});

}  // namespace

Reading recognize_poses(const Evidence& evidence) {
  const std::string& named = evidence.options.decoder;
  for (const PoseFamily& family : kPoseFamilies) {
    if ((named.empty() || named == family.name) && family.read(evidence)) return {family.name};
  }
  invalid_argument(
      "the model gives {}, which {} read: openpose takes 19 heatmaps and 38 fields, movenet [1, 1, 17, 3] or [1, 6, "
      "56], and yolov8_pose [1, 56, N] or [1, N, 57]",
      describe_outputs(evidence.model), named.empty() ? "no decoder for poses can" : named + " cannot");
}

std::vector<Pose> decode_poses(const Evidence& evidence) {
  const PoseFamily& family = *std::ranges::find(kPoseFamilies, evidence.options.decoder, &PoseFamily::name);
  Poses poses = family.read(evidence);
  if (!poses) invalid_argument("the outputs for this picture do not have the shapes that {} reads", family.name);
  const float threshold = evidence.options.threshold.value_or(family.threshold);
  std::erase_if(*poses, [&](const Pose& pose) { return std::isnan(pose.score) || pose.score < threshold; });
  keep_highest(*poses, &Pose::score, evidence.max_results());
  return std::move(*poses);
}

}  // namespace tercel::tasks
