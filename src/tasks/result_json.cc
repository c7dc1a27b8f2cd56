// Results as JSON.
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "tercel/results.h"

namespace tercel {
namespace {

using OrderedJson = nlohmann::ordered_json;

// With the fewest digits that stand for the number.
OrderedJson json_of(float number) {
  return std::isfinite(number) ? OrderedJson(OrderedJson::parse(fmt::format("{}", number)).get<double>())
                               : OrderedJson();
}
// A hundredth of a pixel is finer than any model.
double in_pixels(float position) { return std::round(position * 100.0) / 100; }

OrderedJson json_of(const Box& box) {
  return {in_pixels(box.x0), in_pixels(box.y0), in_pixels(box.x1), in_pixels(box.y1)};
}
OrderedJson json_of(const Keypoint& point) { return {in_pixels(point.x), in_pixels(point.y), json_of(point.score)}; }
OrderedJson json_of(const Class& found) {
  return {{"id", found.id}, {"label", found.label}, {"score", json_of(found.score)}};
}
OrderedJson json_of(const Segment& found) {
  return {{"id", found.id}, {"label", found.label}, {"share", json_of(found.share)}, {"box", json_of(found.box)}};
}
OrderedJson json_of(const Detection& found);
OrderedJson json_of(const Pose& pose);

template <class Item>
OrderedJson json_of(const std::vector<Item>& items) {
  OrderedJson list = OrderedJson::array();
  for (const Item& item : items) list.push_back(json_of(item));
  return list;
}

OrderedJson json_of(const Detection& found) {
  OrderedJson json = json_of(Class{found.id, found.label, found.score});
  json["box"] = json_of(found.box);
  json["keypoints"] = json_of(found.keypoints);
  return json;
}

OrderedJson json_of(const Pose& pose) {
  return {{"score", json_of(pose.score)}, {"box", json_of(pose.box)}, {"keypoints", json_of(pose.keypoints)}};
}

OrderedJson json_of(const Segmentation& found) { return json_of(found.segments); }

}  // namespace

std::string to_json(const Result& result) {
  constexpr std::array kKeys = {"classes", "detections", "poses", "segments", "embedding"};
  OrderedJson json;
  json[kKeys.at(result.index())] = std::visit([](const auto& found) { return json_of(found); }, result);
  return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

}  // namespace tercel
