// OpenVINO's layers for detectors.
#include <cmath>

#include "formats/openvino/layer.h"

namespace tercel::openvino {
namespace {

// The boxes around one cell, as the operator PriorBox takes them.
struct CellBoxes {
  Floats corners;

  void add(float width, float height, float x = 0, float y = 0) {
    constexpr std::size_t kMaxBoxes = 1 << 16;
    if (corners.size() >= 4 * kMaxBoxes) fail(ErrorKind::kLimit, "a cell has more than {} boxes, the limit", kMaxBoxes);
    corners.insert(corners.end(), {x - width / 2, y - height / 2, x + width / 2, y + height / 2});
  }
  void add_stretched(float size, float ratio, float x = 0, float y = 0) {
    add(size * std::sqrt(ratio), size / std::sqrt(ratio), x, y);
  }
  // A square of `density` by `density` boxes, a whole number of pixels apart.
  void add_dense(float size, float ratio, float density) {
    const int count = static_cast<int>(std::fmin(std::fmax(density, 0.F), 1024.F));
    const auto position = [&](int i) {
      return (static_cast<float>(i) + 0.5F) * std::trunc(size / static_cast<float>(count)) - size / 2;
    };
    for (int i = 0; i < count * count; ++i) add_stretched(size, ratio, position(i % count), position(i / count));
  }
};

ValueIds finish_priors(const Layer& layer, const CellBoxes& boxes, ir::Attributes attributes) {
  Floats variances = layer.floats("variance");
  if (variances.size() <= 1) variances.resize(4, variances.empty() ? 0.1F : variances[0]);
  attributes.set("variances", variances);
  attributes.set("boxes", boxes.corners);
  attributes.set("clip", layer.flag("clip") ? 1 : 0);
  return layer.finish("PriorBox", layer.inputs, attributes);
}

ValueIds convert_clustered_priors(const Layer& layer) {
  const Floats widths = layer.floats("width");
  const Floats heights = layer.floats("height");
  if (widths.size() != heights.size()) invalid_model("it has {} widths and {} heights", widths.size(), heights.size());
  CellBoxes boxes;
  for (std::size_t i = 0; i < widths.size(); ++i) boxes.add(widths[i], heights[i]);
  Floats steps = {layer.number("step_w", 0), layer.number("step_h", 0)};
  std::ranges::replace(steps, 0.F, layer.number("step", 0));
  return finish_priors(layer, boxes, {{"steps", steps}, {"offset", layer.number("offset")}});
}

// The distinct aspect ratios, starting with 1.
Floats aspect_ratios(const Layer& layer) {
  constexpr std::size_t kMaxRatios = 256;
  Floats ratios = {1};
  for (const float ratio : layer.floats("aspect_ratio")) {
    if (std::ranges::any_of(ratios, [&](float other) { return std::abs(ratio - other) < 1e-6F; })) continue;
    if (ratios.size() > kMaxRatios) fail(ErrorKind::kLimit, "it has more than {} aspect ratios, the limit", kMaxRatios);
    ratios.push_back(ratio);
    if (layer.flag("flip")) ratios.push_back(1 / ratio);
  }
  return ratios;
}

// Without "scale_all_sizes", sizes count picture heights, and only the first is stretched.
ValueIds convert_priors(const Layer& layer) {
  const Floats ratios = aspect_ratios(layer);
  const Floats fixed_sizes = layer.floats("fixed_size");
  const Floats fixed_ratios = layer.floats("fixed_ratio");
  const Floats densities = layer.floats("density");
  const Floats sizes = layer.floats("min_size");
  const Floats upper_sizes = layer.floats("max_size");
  const bool scale_all = layer.flag("scale_all_sizes", true);
  const bool upper_first = layer.flag("min_max_aspect_ratios_order", true);
  if (densities.size() != fixed_sizes.size()) invalid_model("it needs a density for each fixed size");
  if (!scale_all && upper_sizes.size() + fixed_sizes.size() > 0)
    unsupported("max_size and fixed_size need scale_all_sizes");
  CellBoxes boxes;
  for (std::size_t i = 0; i < fixed_sizes.size(); ++i) {
    for (const float ratio : fixed_ratios.empty() ? ratios : fixed_ratios)
      boxes.add_dense(fixed_sizes[i], ratio, densities[i]);
  }
  const int64_t trimmed = std::ssize(boxes.corners) / 4;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const auto add_upper = [&] {
      if (i < upper_sizes.size()) boxes.add_stretched(std::sqrt(sizes[i] * upper_sizes[i]), 1);
    };
    boxes.add_stretched(sizes[i], 1);
    if (upper_first) add_upper();
    for (std::size_t r = 1; r < ratios.size() && (scale_all || i + 1 == sizes.size()); ++r) {
      boxes.add_stretched(sizes[scale_all ? i : 0], ratios[r]);
    }
    if (!upper_first) add_upper();
  }
  const float step = layer.number("step", 0);
  return finish_priors(layer, boxes,
                       {{"steps", Floats{step, step}},
                        {"offset", step == 0 ? 0.5F : layer.number("offset")},
                        {"in_heights", scale_all ? 0 : 1},
                        {"trimmed", trimmed}});
}

ValueIds convert_detection_output(const Layer& layer) {
  const Ints keep = layer.ints("keep_top_k");
  if (keep.empty()) invalid_model("the attribute 'keep_top_k' is missing");
  ir::Attributes attributes = {
      {"keep_top_k", keep[0]},
      {"code_type", layer.choice("code_type", {{"caffe.priorboxparameter.corner", "corner"},
                                               {"caffe.priorboxparameter.center_size", "center_size"}})}};
  for (const char* name : {"clip_after_nms", "clip_before_nms", "decrease_label_id", "normalized", "share_location",
                           "variance_encoded_in_target"}) {
    if (layer.has(name)) attributes.set(name, layer.flag(name) ? 1 : 0);
  }
  for (const char* name : {"background_label_id", "input_height", "input_width", "top_k"}) {
    if (layer.has(name)) attributes.set(name, layer.integer(name));
  }
  for (const char* name : {"confidence_threshold", "nms_threshold", "objectness_score"}) {
    if (layer.has(name)) attributes.set(name, layer.number(name));
  }
  return layer.finish("DetectionOutput", layer.inputs, attributes);
}

// The outputs are rows of (picture, class, box), rows of (picture, class, score), and their count.
ValueIds convert_suppression(const Layer& layer) {
  ir::Graph& graph = layer.graph;
  if (layer.opset < 5) unsupported("it is supported from opset 5 on");
  ValueIds operands = layer.inputs;
  while (operands.size() < 5) operands.push_back(graph.add_scalar(0));
  if (operands.size() > 5 && layer.opset >= 9 && layer.constant_number(5) > 0)
    operands[3] = graph.add_scalar(2);  // only soft
  const bool centred = !layer.choice("box_encoding", {{"corner", ""}, {"center", "center"}}).empty();
  const ValueIds found = add_with_outputs(graph, "NonMaxSuppression", operands,
                                          {{"center_point_box", centred ? 1 : 0},
                                           {"sort_by_score", layer.flag("sort_result_descending", true) ? 1 : 0},
                                           {"suppress_equal", 1}},
                                          3);
  const ValueId places = add_cast(graph, add_slice(graph, found[0], 1, 0, 2), DType::kFloat32);
  const ValueId scores = graph.add("Unsqueeze", {found[1], graph.add_ints({1})});
  return {found[0], graph.add("Concat", {places, scores}, {{"axis", 1}}), graph.add_reshape(found[2], {1})};
}

ValueIds convert_roi_align(const Layer& layer) {
  ir::Graph& graph = layer.graph;
  if (layer.text("mode") != "avg") unsupported("only the mode 'avg' is supported");
  const std::string alignment = layer.choice(
      "aligned_mode", {{"asymmetric", "output_half_pixel"}, {"half_pixel_for_nn", "half_pixel"}, {"half_pixel", ""}});
  ValueId regions = layer.input(1);
  if (alignment.empty()) regions = graph.add("Add", {regions, graph.add_scalar(0.5F)});
  return layer.finish_as_onnx("RoiAlign", {layer.input(0), regions, layer.input(2)},
                              {{"coordinate_transformation_mode", alignment.empty() ? "half_pixel" : alignment},
                               {"output_height", layer.integer("pooled_h")},
                               {"output_width", layer.integer("pooled_w")},
                               {"sampling_ratio", layer.integer("sampling_ratio")},
                               {"spatial_scale", layer.number("spatial_scale")}});
}

// Each anchor has the channels (x, y, the rest of the box, objectness, classes). All but the rest are squashed.
ValueIds convert_yolo_region(const Layer& layer) {
  ir::Graph& graph = layer.graph;
  const ValueId x = layer.input(0);
  const bool softmax = layer.flag("do_softmax", true);
  const int64_t coordinates = layer.integer("coords");
  const int64_t classes = layer.integer("classes");
  if (layer.rank() != 4 || coordinates < 2 || classes < 0 || std::max(coordinates, classes) > kMaxElements) {
    invalid_model("its coordinates and classes do not fit its input {}", describe(layer.shape()));
  }
  const int64_t anchors = softmax ? layer.integer("num") : std::ssize(layer.ints("mask"));
  const ValueId entries = graph.add("Reshape", {x, graph.add_ints({0, anchors, coordinates + 1 + classes, -1})});
  const auto part = [&](int64_t first, int64_t end) { return add_slice(graph, entries, 2, first, end); };
  ValueIds parts = {graph.add("Sigmoid", {part(0, 2)}), part(2, coordinates),
                    graph.add("Sigmoid", {part(coordinates, softmax ? coordinates + 1 : kPastEnd)})};
  if (softmax) parts.push_back(graph.add("Softmax", {part(coordinates + 1, kPastEnd)}, {{"axis", 2}}));
  ValueId shape = graph.add("Shape", {x});
  if (softmax) {
    const int end = normalize_axis(layer.integer("end_axis"), 4) + 1;
    shape = graph.add("Concat",
                      {add_slice(graph, shape, 0, 0, layer.integer("axis")), graph.add_ints({-1}),
                       add_slice(graph, shape, 0, end, kPastEnd)},
                      {{"axis", 0}});
  }
  return layer.finish("Reshape", {graph.add("Concat", parts, {{"axis", 2}}), shape});
}

// Darknet reads the input as if it had fewer channels and more pixels, and then moves space to depth.
ValueIds convert_yolo_reorganization(const Layer& layer) {
  ir::Graph& graph = layer.graph;
  const Ints strides = layer.ints("stride");
  const Shape& shape = layer.shape();
  if (layer.rank() != 4 || strides.empty() || strides[0] < 1 || strides[0] > 1024)
    invalid_model("its stride does not fit");
  if (!is_static(std::span(shape).subspan(1))) unsupported("only the first axis of {} may be free", describe(shape));
  const int64_t s = strides[0];
  const ValueId wide = graph.add_reshape(layer.input(0), {-1, shape[1] / (s * s), shape[2] * s, shape[3] * s});
  const ValueId deep = graph.add("SpaceToDepth", {wide}, {{"blocksize", s}});
  return {graph.add_reshape(deep, {-1, shape[1] * s * s, shape[2] / s, shape[3] / s})};
}

}  // namespace

void add_detection_converters(Converters& converters) {
  converters.insert({{"DetectionOutput", convert_detection_output},
                     {"NonMaxSuppression", convert_suppression},
                     {"PriorBox", convert_priors},
                     {"PriorBoxClustered", convert_clustered_priors},
                     {"ROIAlign", convert_roi_align},
                     {"RegionYolo", convert_yolo_region},
                     {"ReorgYolo", convert_yolo_reorganization}});
}

}  // namespace tercel::openvino
