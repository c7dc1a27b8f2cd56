// OpenPose's grouping of joints into people (Cao and others, "Realtime Multi-Person 2D Pose Estimation using Part
// Affinity Fields", 2017).
#pragma once

#include "tasks/table.h"
#include "tercel/results.h"

namespace tercel::tasks {

inline constexpr int kHeatmaps = 19;  // 18 joints and the background
inline constexpr int kAffinityFields = 38;

// Both tables have a row for each cell of `grid`, and the points are in cells. The poses have no boxes yet.
std::vector<Pose> group_joints(const Table& heatmaps, const Table& fields, Size grid);

}  // namespace tercel::tasks
