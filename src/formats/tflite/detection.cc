// TFLite's operators that choose among boxes.
#include <cmath>

#include "base/tensor.h"
#include "formats/tflite/converter.h"

namespace tercel::tflite {
namespace {

ValueIds convert_post_process(const NodeContext& node) {
  const auto bytes = numbers_in<std::uint8_t>(node.op.custom_options());  // a copy, which is aligned
  std::vector<std::uint8_t> seen;
  if (!flexbuffers::VerifyBuffer(bytes.data(), bytes.size(), &seen)) invalid_model("its options are damaged");
  const flexbuffers::Map options = flexbuffers::GetRoot(bytes).AsMap();
  ir::Attributes attributes;
  for (const char* name :
       {"detections_per_class", "max_classes_per_detection", "max_detections", "num_classes", "use_regular_nms"}) {
    const flexbuffers::Reference option = options[name];
    const bool has_integer = !option.IsFloat() || std::abs(option.AsDouble()) < 0x1p63;
    if (!has_integer) invalid_model("its option {} is {}, but must be an integer", name, option.AsDouble());
    if (option.IsNumeric() || option.IsBool()) attributes.set(name, option.AsInt64());
  }
  for (const char* name : {"nms_iou_threshold", "nms_score_threshold", "h_scale", "w_scale", "x_scale", "y_scale"}) {
    if (options[name].IsNumeric()) attributes.set(name, options[name].AsFloat());
  }
  return add_with_outputs(node.graph, "DetectionPostProcess", node.inputs, attributes, 4);
}

// Version 5 has a sixth input, for soft suppression, and gives the scores too.
ValueIds convert_suppression(const NodeContext& node) {
  ir::Graph& graph = node.graph;
  const ValueIds operands = {graph.add_alike("Unsqueeze", {node.input(0), graph.add_ints({0})}),
                             graph.add_alike("Unsqueeze", {node.input(1), graph.add_ints({0, 1})}),
                             node.input(2),
                             node.input(3),
                             node.input(4),
                             node.optional_input(5)};
  ValueIds outputs = add_with_outputs(graph, "NonMaxSuppression", operands, {{"padded", 1}, {"suppress_equal", 1}}, 3);
  outputs[0] = graph.add("Gather", {outputs[0], graph.add_constant(make_scalar(int64_t{2}))}, {{"axis", 1}});
  if (operands.back() == kAbsent) outputs.erase(outputs.begin() + 1);
  return outputs;
}

}  // namespace

void add_detection_converters(Converters& converters) {
  converters.insert({{"NON_MAX_SUPPRESSION_V4", convert_suppression},
                     {"NON_MAX_SUPPRESSION_V5", convert_suppression},
                     {"TFLite_Detection_PostProcess", convert_post_process}});
}

}  // namespace tercel::tflite
