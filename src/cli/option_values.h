// From an option's text to its value. Each refuses what it cannot read whole.
#pragma once

#include <array>
#include <string_view>

#include "tercel/graph.h"
#include "tercel/preprocess.h"

namespace tercel::cli {

// At least 1.
int parse_count(std::string_view text);
float parse_number(std::string_view text);
// From 0 to 1.
float parse_fraction(std::string_view text);
double parse_seconds(std::string_view text);
// "127.5", or "1,2,3".
std::array<float, 3> parse_channel_numbers(std::string_view text);
// "640x480", or "224" for a square.
Size parse_size(std::string_view text);
// "data=1x3x256x344", or the same with no name or with commas.
void add_shape(std::string_view text, Shapes& shapes);
// "0,2", or labels such as "person,traffic light".
void add_classes(std::string_view text, TaskOptions& options);
// "10,13,16,30;30,61,62,45", with a part for each grid.
std::vector<std::vector<float>> parse_anchors(std::string_view text);

}  // namespace tercel::cli
