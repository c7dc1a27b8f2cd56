// The commands that put work behind a model.
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "graph/operator.h"
#include "graph/ports.h"
#include "graph/task.h"
#include "quantize/script/commands.h"

namespace tercel::quantizer {
namespace {

using ir::ValueId;

// The results of the layers that `term` names, or else of the outputs.
ir::ValueIds results_named(const Context& context, const Term* term) {
  ir::ValueIds results;
  if (term == nullptr) {
    for (const ir::Port& port : context.graph.outputs) results.push_back(port.value);
  } else {
    for (const Layer& layer : find_layers(context, *term)) results.push_back(layer.values.back());
  }
  std::ranges::sort(results);
  results.erase(std::ranges::unique(results).begin(), results.end());
  return results;
}

bool is_activation(const ir::Node& node) {
  return node.op != nullptr && node.op->unary && !node.is("Quantize") && !node.is("Dequantize");
}

// Puts `type` in place of the activation of the layer that makes `result`, or behind the layer if it has none.
void set_activation(ir::Graph& graph, ValueId result, std::string_view type, const ir::ValueIds& bounds) {
  const auto makes = [&](const ir::Node& node) { return std::ranges::count(node.outputs, result) > 0; };
  auto node = std::ranges::find_if(graph.nodes, makes);
  if (node == graph.nodes.end()) invalid_argument("an input has no activation");
  const auto reader =
      std::ranges::find_if(graph.nodes, [&](const ir::Node& other) { return other.input(0) == result; });
  if (!is_activation(*node) && reader != graph.nodes.end() && is_activation(*reader) && count_uses(graph)[result] == 1)
    node = reader;
  if (!is_activation(*node)) {
    ir::Value inner = graph[result];
    inner.name.clear();
    const ValueId before = *std::ranges::find(node->outputs, result) = graph.add_value(inner);
    node = graph.nodes.insert(node + 1, {.name = node->name, .inputs = {before}, .outputs = {result}});
  }
  node->op = &ir::operator_named(type);
  node->attributes = {};
  node->inputs.resize(1);
  node->inputs.insert(node->inputs.end(), bounds.begin(), bounds.end());
}

// What Hailo's configuration file says beyond what the outputs' shapes show.
void read_nms_configuration(const std::filesystem::path& path, const ir::Graph& graph, TaskOptions& options) {
  const SharedBytes file = read_file(path);
  try {
    const nlohmann::json json = nlohmann::json::parse(file.text());
    const auto take = [&]<class T>(const char* key, std::optional<T>& field) {
      if (json.contains(key)) field = json.at(key).get<T>();
    };
    take("nms_scores_th", options.threshold);
    take("nms_iou_th", options.iou);
    take("max_proposals_per_class", options.max_results_per_class);
    if (json.contains("centers_scale_factor"))
      options.box_scales = {json.at("centers_scale_factor").get<float>(),
                            json.at("bbox_dimensions_scale_factor").get<float>()};
    // An SSD's anchors are fractions of the input, and are listed finest first. Others have a stride to tell.
    std::array<float, 2> unit = {1, 1};
    if (options.decoder == "ssd") {
      const TensorInfo input = describe_ports(graph, graph.inputs).at(0);
      for (std::size_t i = 0; i < 2; ++i)
        unit[i] = static_cast<float>(input.shape.at(i + (input.layout == "NCHW" ? 2 : 1)));
    }
    std::multimap<float, std::vector<float>> grids;
    for (const nlohmann::json& decoder : json.value("bbox_decoders", nlohmann::json::array())) {
      if (!decoder.contains("w") || options.decoder == "yolox") continue;
      std::vector<float>& sizes = grids.emplace(decoder.value("stride", 0.F), std::vector<float>())->second;
      for (std::size_t i = 0; i < decoder.at("w").size(); ++i)
        sizes.insert(sizes.end(),
                     {decoder.at("w").at(i).get<float>() * unit[1], decoder.at("h").at(i).get<float>() * unit[0]});
    }
    for (auto& grid : grids) options.anchors.push_back(std::move(grid.second));
  } catch (const nlohmann::json::exception& error) {
    invalid_argument("this is no NMS configuration: {}", error.what());
  } catch (const std::out_of_range&) {
    invalid_argument("the model's input is no picture");
  }
}

}  // namespace

void replace_output(ir::Graph& graph, ValueId old, ValueId replacement) {
  graph[replacement].name = std::exchange(graph[old].name, {});
  for (ir::Port& port : graph.outputs) {
    if (port.value == old) port.value = replacement;
  }
}

void change_output_activation(const Context& context) {
  const Words names = {"linear", "sigmoid", "tanh", "relu",     "relu6",    "exp",
                       "silu",   "gelu",    "mish", "softplus", "hardswish"};
  const Words types = {"Identity", "Sigmoid", "Tanh", "Relu",     "Clip",     "Exp",
                       "Swish",    "Gelu",    "Mish", "Softplus", "HardSwish"};
  const Arguments arguments =
      context.arguments(context.unnamed_arguments() > 1 ? Words{"layer", "activation"} : Words{"activation"});
  const std::string_view type = types[arguments.choice(arguments.get("activation"), names, "activation")];
  ir::Graph& graph = context.graph;
  const ir::ValueIds bounds = type == "Clip" ? ir::ValueIds{graph.add_scalar(0), graph.add_scalar(6)} : ir::ValueIds();
  for (const ValueId result : results_named(context, arguments.find("layer"))) {
    if (graph[result].quantization) invalid_argument("the layer is quantized already; give the float model");
    set_activation(graph, result, type, bounds);
  }
}

void logits_layer(const Context& context) {
  const Arguments arguments = context.arguments({"layer", "activation", "axis", "engine"});
  const bool softmax = arguments.choice(arguments.get("activation"), {"softmax", "argmax"}, "activation") == 0;
  arguments.choice("engine", {"cpu", "nn_core", "auto"}, 0);
  ir::Graph& graph = context.graph;
  for (ValueId result : results_named(context, &arguments.get("layer"))) {
    for (const ir::Node& node : graph.nodes) {
      if (node.op != nullptr && node.op->kind == ir::Kind::kView && node.inputs[0] == result &&
          std::ranges::count(graph.outputs, result, &ir::Port::value) == 0) {
        result = node.output();
      }
    }
    const auto port = std::ranges::find(graph.outputs, result, &ir::Port::value);
    if (port == graph.outputs.end())
      arguments.refuse(arguments.get("layer").text, "this is no output of the model; give output_layer1, say");
    // Hailo counts axes with the channels last.
    const TensorInfo output = describe_ports(graph, {*port})[0];
    const int rank = rank_of(output.shape);
    const Term* given = arguments.find("axis");
    int64_t axis = normalize_axis(given != nullptr ? arguments.integer(*given, -rank, rank - 1) : -1, rank);
    if (output.layout == "NCHW") axis = channels_last_permutation(rank)[axis];
    replace_output(graph, result, graph.add(softmax ? "Softmax" : "ArgMax", {result}, {{"axis", axis}}));
  }
}

void nms_postprocess(const Context& context) {
  const Arguments arguments = context.arguments(
      {"config_path", "meta_arch"}, {"engine", "nms_scores_th", "nms_iou_th", "max_proposals_per_class", "classes",
                                     "image_dims", "enforce_iou_threshold", "bbox_decoding_only"});
  const Words families = {"ssd", "yolov5", "yolov8", "yolox"};
  TaskOptions options{.decoder =
                          std::string(families[arguments.choice(arguments.get("meta_arch"), families, "meta_arch")])};
  if (const Term* name = arguments.find("config_path")) {
    const std::filesystem::path path = context.script.path.parent_path() / arguments.word(*name);
    in_file(path, [&] { read_nms_configuration(path, context.graph, options); });
  }
  if (const Term* least = arguments.find("nms_scores_th")) options.threshold = arguments.number(*least);
  if (const Term* overlap = arguments.find("nms_iou_th")) options.iou = arguments.number(*overlap);
  if (const Term* most = arguments.find("max_proposals_per_class"))
    options.max_results_per_class = static_cast<int>(arguments.integer(*most, 1, 1 << 24));
  ir::Graph& graph = context.graph;
  if (graph.task && graph.task->kind == TaskKind::kDetect) options = ir::completed(options, graph.task->options);
  set_task(graph, TaskKind::kDetect, options);
  context.note("nms_postprocess leaves the model's outputs as they are: Detector and `tercel run` decode them");
}

}  // namespace tercel::quantizer
