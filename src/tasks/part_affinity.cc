#include "tasks/part_affinity.h"

#include <algorithm>
#include <cmath>

namespace tercel::tasks {
namespace {

constexpr int kJoints = kHeatmaps - 1;
// The joint that each of COCO's points is. They leave out the neck.
constexpr std::array kJointOfPoint = {0, 15, 14, 17, 16, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 13, 10};

struct Limb {
  int from;
  int to;
  int field;  // of its x; that of its y follows
};
constexpr std::array<Limb, kAffinityFields / 2> kLimbs = {{
    {1, 2, 12},   {1, 5, 20},  {2, 3, 14},   {3, 4, 16},  {5, 6, 22},   {6, 7, 24}, {1, 8, 0},
    {8, 9, 2},    {9, 10, 4},  {1, 11, 6},   {11, 12, 8}, {12, 13, 10}, {1, 0, 28}, {0, 14, 30},
    {14, 16, 34}, {0, 15, 32}, {15, 17, 36}, {2, 16, 18}, {5, 17, 26},
}};

// The highest points of one heatmap, each moved a quarter of a cell towards its higher neighbours.
std::vector<Keypoint> find_peaks(const Table& heat, Size grid) {
  constexpr float kLeastHeat = 0.1F;
  constexpr std::size_t kMostPeaks = 100;
  std::vector<Keypoint> peaks;
  for (const int cell : heat.rows_reaching(kLeastHeat)) {
    const int x = cell % grid.width;
    const int y = cell / grid.width;
    bool highest = heat(cell) > kLeastHeat;
    for (int row = std::max(y - 1, 0); row <= std::min(y + 1, grid.height - 1); ++row) {
      for (int column = std::max(x - 1, 0); column <= std::min(x + 1, grid.width - 1); ++column) {
        const int other = row * grid.width + column;
        // Of equal neighbours, as a quantized map has, the first is the peak.
        highest = highest && (other < cell ? heat(other) < heat(cell) : heat(other) <= heat(cell));
      }
    }
    if (!highest) continue;
    const bool inside = x > 0 && y > 0 && x < grid.width - 1 && y < grid.height - 1;
    const auto place = [&](int position, int step, int length) {
      const float rise = inside ? heat(cell + step) - heat(cell - step) : 0;
      const float nudge = rise > 0 ? 0.25F : rise < 0 ? -0.25F : 0;
      return std::min(static_cast<float>(position) + 0.5F + nudge, static_cast<float>(length - 1));
    };
    peaks.push_back({place(x, 1, grid.width), place(y, grid.width, grid.height), heat(cell)});
  }
  keep_highest(peaks, &Keypoint::score, kMostPeaks);
  return peaks;
}

// How well a limb's field points from `a` to `b`; 0 if it does not do so nearly all the way.
float affinity(const Table& field, Size grid, const Keypoint& a, const Keypoint& b) {
  constexpr int kSamples = 10;
  constexpr float kLeastAlignment = 0.05F;
  const float dx = b.x - a.x;
  const float dy = b.y - a.y;
  const float length = std::sqrt(dx * dx + dy * dy) + 1e-6F;
  float sum = 0;
  int aligned = 0;
  for (int i = 0; i < kSamples && i - aligned < 2; ++i) {
    const float along = static_cast<float>(i) / (kSamples - 1);
    const int64_t cell = std::lrint(a.y + along * dy) * grid.width + std::lrint(a.x + along * dx);
    if (const float alignment = (field(cell, 0) * dx + field(cell, 1) * dy) / length; alignment > kLeastAlignment) {
      sum += alignment;
      ++aligned;
    }
  }
  return aligned >= kSamples - 1 ? sum / static_cast<float>(aligned) : 0;
}

struct Link {
  const Keypoint* from;
  const Keypoint* to;
  float affinity;
};

// The best pairs, with each peak in one at most.
std::vector<Link> link_peaks(const std::vector<Keypoint>& starts, const std::vector<Keypoint>& ends, const Table& field,
                             Size grid) {
  std::vector<Link> possible;
  for (const Keypoint& from : starts) {
    for (const Keypoint& to : ends) {
      if (const float strength = affinity(field, grid, from, to); strength > 0)
        possible.push_back({&from, &to, strength});
    }
  }
  keep_highest(possible, &Link::affinity);
  std::vector<Link> links;
  for (const Link& link : possible) {
    const auto shares = [&](const Link& better) { return better.from == link.from || better.to == link.to; };
    if (std::ranges::none_of(links, shares)) links.push_back(link);
  }
  return links;
}

struct Person {
  std::array<const Keypoint*, kJoints> joints{};
  float evidence = 0;  // the sum of its joints' heats and its limbs' affinities

  void take(int joint, const Keypoint* peak) {
    if (joints[joint] == nullptr) evidence += peak->score;
    joints[joint] = peak;
  }
};

void add_link(std::vector<Person>& people, const Limb& limb, const Link& link) {
  const auto owner = [&](int joint, const Keypoint* peak) {
    return std::ranges::find(people, peak, [&](const Person& person) { return person.joints[joint]; });
  };
  const auto first = owner(limb.from, link.from);
  const auto second = owner(limb.to, link.to);
  if (first != people.end() && second != people.end() && first != second) {
    const auto agree = [](const Keypoint* a, const Keypoint* b) { return a == b || a == nullptr || b == nullptr; };
    if (!std::ranges::equal(first->joints, second->joints, agree)) return;
    for (int joint = 0; joint < kJoints; ++joint) {
      if (second->joints[joint] != nullptr) first->take(joint, second->joints[joint]);
    }
    first->evidence += link.affinity + second->evidence;
    for (const Keypoint* peak : second->joints) first->evidence -= peak == nullptr ? 0 : peak->score;
    people.erase(second);
    return;
  }
  Person& person = first != people.end() ? *first : second != people.end() ? *second : people.emplace_back();
  person.take(limb.from, link.from);
  person.take(limb.to, link.to);
  person.evidence += link.affinity;
}

}  // namespace

std::vector<Pose> group_joints(const Table& heatmaps, const Table& fields, Size grid) {
  std::array<std::vector<Keypoint>, kJoints> peaks;
  for (int joint = 0; joint < kJoints; ++joint) peaks[joint] = find_peaks(heatmaps.part(joint, 1), grid);
  std::vector<Person> people;
  for (const Limb& limb : kLimbs) {
    for (const Link& link : link_peaks(peaks[limb.from], peaks[limb.to], fields.part(limb.field, 2), grid)) {
      add_link(people, limb, link);
    }
  }
  std::vector<Pose> poses;
  for (const Person& person : people) {
    const auto found = static_cast<float>(kJoints - std::ranges::count(person.joints, nullptr));
    if (found < 3) continue;
    // The geometric mean of the shares that it has of a perfect person's evidence and joints.
    Pose& pose = poses.emplace_back();
    pose.score = std::sqrt(person.evidence / (kJoints + kLimbs.size()) * (found - 1) / (kJoints - 1));
    for (const int joint : kJointOfPoint) {
      pose.keypoints.push_back(person.joints[joint] == nullptr ? Keypoint{0, 0, 0} : *person.joints[joint]);
    }
  }
  return poses;
}

}  // namespace tercel::tasks
