#include "formats/onnx/import.h"
#include "formats/ultralytics.h"

#include <unordered_map>
#include <unordered_set>

#include "formats/importing.h"
#include "formats/onnx/converter.h"
#include "formats/onnx/ordering.h"

namespace tercel::onnx {
namespace {

// The names of one graph, or of one call of a function.
struct Scope {
  Scope(const GraphProto& graph, int64_t opset, ir::Attributes arguments = {})
      : graph(graph), opset(opset), arguments(std::move(arguments)) {
    for (const NodeProto& node : graph.nodes) {
      used.insert(node.inputs.begin(), node.inputs.end());
      used.insert(node.captures.begin(), node.captures.end());
    }
    for (const ir::Value& value : graph.value_infos) declared[value.name] = value;
    for (const ir::Value& value : graph.outputs) {
      declared[value.name] = value;
      used.insert(value.name);
    }
    used.erase("");
  }

  ValueId find(std::string_view name) const {
    if (name.empty()) return kAbsent;
    const auto value = values.find(name);
    if (value == values.end()) invalid_model("the tensor '{}' is used, but nothing defines it", name);
    return value->second;
  }

  ValueId find_present(std::string_view name) const {
    const ValueId value = find(name);
    if (value == kAbsent) invalid_model("the tensor '{}' is needed, but is left out", name);
    return value;
  }

  // The tensor's name in the graph, and whatever the file says of its type.
  ir::Value describe(std::string_view name) const {
    const auto found = declared.find(name);
    return found != declared.end() ? found->second : ir::Value{.name = prefix + std::string(name)};
  }

  ir::Attributes attributes_of(const NodeProto& node) const {
    ir::Attributes attributes = node.attributes;
    for (const auto& [name, argument] : arguments) {
      for (auto [entry, end] = node.references.equal_range(name); entry != end; ++entry)
        attributes.set(entry->second, argument);
    }
    return attributes;
  }

  const GraphProto& graph;
  int64_t opset;
  ir::Attributes arguments;  // of the call
  std::string prefix;        // which keeps apart the names of different calls
  std::unordered_map<std::string_view, ValueId> values;
  std::unordered_map<std::string_view, ir::Value> declared;
  std::unordered_set<std::string_view> used;
};

// Before opset 7, broadcasting and many attributes had other meanings. Plain functions of one input have never changed.
void check_opset(const NodeProto& node, int64_t opset) {
  constexpr int64_t kOldestOpset = 7;
  if (opset < kOldestOpset && node.domain.empty() &&
      (node.inputs.size() != 1 || node.attributes.begin() != node.attributes.end())) {
    unsupported("the model uses ONNX opset {}, and the oldest supported is {}; update it with onnx.version_converter",
                opset, kOldestOpset);
  }
}

class Importer {
 public:
  explicit Importer(const ModelProto& model) : model_(model) {}

  ir::Graph import_main() && {
    Scope scope(model_.graph, model_.opset);
    add_initializers(scope);
    std::unordered_set<std::string_view> written;
    for (const NodeProto& node : scope.graph.nodes) {
      if (node.type == "Constant") written.insert(node.outputs.begin(), node.outputs.end());
    }
    for (const ir::Value& input : scope.graph.inputs) {
      // Older exporters list the weights as inputs too.
      if (scope.values.contains(input.name) || written.contains(input.name)) continue;
      if (!input.typed) {
        unsupported(
            "input '{}' is not a tensor with a stated number of axes, and integers, bool, or floats of 16, 32 or 64 "
            "bits",
            input.name);
      }
      scope.values[input.name] = graph_.add_input(input.name, input.dtype, input.shape);
    }
    add_nodes(scope);
    for (const ir::Value& output : scope.graph.outputs) add_output(graph_, find_tensor(scope, output.name), output);
    return std::move(graph_);
  }

 private:
  void add_initializers(Scope& scope) {
    for (const ir::Value& value : scope.graph.initializers) scope.values[value.name] = graph_.add_value(value);
  }

  ValueId find_tensor(const Scope& scope, std::string_view name) const {
    const ValueId value = scope.find_present(name);
    if (notes_.sequences.contains(value))
      unsupported("'{}' is a sequence, and only tensors can enter or leave a graph", name);
    return value;
  }

  void add_nodes(Scope& scope) {
    for (const NodeProto& node : scope.graph.nodes) {
      if (const FunctionProto* function = model_.function_for(node);
          function != nullptr && node.subgraphs.empty() && node.problem.empty()) {
        add_call(scope, node, *function);
      } else {
        add(scope, node);
      }
    }
  }

  void add_call(Scope& scope, const NodeProto& node, const FunctionProto& function) {
    const GraphProto& body = function.body;
    if (node.inputs.size() > body.inputs.size() || node.outputs.size() > body.outputs.size()) {
      invalid_model("node '{}' has more inputs or outputs than the function {}", node.name, node.type);
    }
    Scope inner(body, function.opset != 0 ? function.opset : scope.opset, function.defaults);
    for (const auto& [name, value] : scope.attributes_of(node)) inner.arguments.set(name, value);
    inner.prefix = fmt::format("{:.64}#{}/", node.type, ++calls_);
    for (std::size_t i = 0; i < body.inputs.size(); ++i) {
      inner.values[body.inputs[i].name] = i < node.inputs.size() ? scope.find(node.inputs[i]) : kAbsent;
    }
    inner.declared.clear();
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.outputs[i].empty()) inner.declared[body.outputs[i].name] = scope.describe(node.outputs[i]);
    }
    add_nodes(inner);
    for (std::size_t i = 0; i < node.outputs.size(); ++i)
      scope.values[node.outputs[i]] = inner.find(body.outputs[i].name);
  }

  void add(Scope& scope, const NodeProto& node) {
    check_opset(node, scope.opset);
    SourceNode source{node.domain.empty() ? std::string(node.type) : fmt::format("{}.{}", node.domain, node.type),
                      node.name.empty() ? std::string() : scope.prefix + std::string(node.name)};
    for (const std::string_view name : node.inputs) source.inputs.push_back(scope.find(name));
    // Optional outputs that nothing reads, such as Dropout's mask, need not be made.
    std::size_t count = node.outputs.size();
    while (count > 1 && !scope.used.contains(node.outputs[count - 1])) --count;
    for (std::size_t i = 0; i < count; ++i) source.outputs.push_back(scope.describe(node.outputs[i]));
    NodeContext context{
        graph_, notes_, node.type, scope.opset, source.inputs, node.outputs.size(), count, scope.attributes_of(node)};
    for (const std::string_view name : node.captures) {
      const ValueId value = scope.find(name);
      if (value == kAbsent || graph_[value].constant) continue;
      context.captured.push_back(value);
      source.inputs.push_back(value);
    }
    context.subgraph = [&](std::string_view name, const std::vector<ir::Value>& parameters) {
      return in_context([&] { return name; }, [&] { return import_subgraph(scope, node, name, parameters); });
    };
    Conversion conversion;
    if (const auto converter = all_converters().find(source.type); converter != all_converters().end()) {
      conversion = [&, converter] {
        if (!node.problem.empty()) unsupported("{}", node.problem);
        if (node.outputs.empty()) invalid_model("it has no output");
        return convert(converter->second, context);
      };
    }
    const ValueIds outputs = import_node(graph_, std::move(source), conversion);
    for (std::size_t i = 0; i < count; ++i) scope.values[node.outputs[i]] = outputs[i];
  }

  ir::Graph import_subgraph(const Scope& outer, const NodeProto& node, std::string_view name,
                            const std::vector<ir::Value>& parameters) const {
    const auto found = node.subgraphs.find(name);
    if (found == node.subgraphs.end()) invalid_model("it is missing");
    Scope scope(*found->second, outer.opset, outer.arguments);
    if (scope.graph.inputs.size() != parameters.size()) {
      invalid_model("it takes {} inputs, but is given {}", scope.graph.inputs.size(), parameters.size());
    }
    Importer inner(model_);
    const auto add_input = [&](std::string_view input, ir::Value value) {
      value.name = input;
      value.quantization.reset();
      const ValueId id = inner.graph_.add_value(value);
      if (!value.constant) inner.graph_.inputs.push_back({value.name, id});
      scope.values.emplace(input, id);
    };
    inner.add_initializers(scope);
    for (std::size_t i = 0; i < parameters.size(); ++i) add_input(scope.graph.inputs[i].name, parameters[i]);
    for (const std::string_view capture : node.captures) {
      if (outer.find(capture) == kAbsent) {
        scope.values.emplace(capture, kAbsent);
      } else {
        add_input(capture, graph_[find_tensor(outer, capture)]);
      }
    }
    inner.add_nodes(scope);
    for (const ir::Value& output : scope.graph.outputs) {
      inner.graph_.outputs.push_back({output.name, as_plain(inner.graph_, inner.find_tensor(scope, output.name))});
    }
    remove_unused(inner.graph_);
    refuse_opaque_nodes(inner.graph_);
    return std::move(inner.graph_);
  }

  static void refuse_opaque_nodes(const ir::Graph& graph) {
    std::vector<std::string> reasons;
    for (const ir::Node& node : graph.nodes) {
      if (!node.opaque_reason.empty()) reasons.push_back(fmt::format("{}: {}", describe(node), node.opaque_reason));
    }
    if (!reasons.empty()) unsupported("{}", fmt::join(reasons, "; "));
  }

  const ModelProto& model_;
  ir::Graph graph_;
  Notes notes_;
  int calls_ = 0;
};

}  // namespace

bool looks_like_model(std::string_view bytes) {
  return bytes.size() >= 2 && bytes[0] == '\x08' && bytes[1] > 0 && bytes[1] < 64;
}

ir::Graph import_model(const SharedBytes& file, const std::filesystem::path& path) {
  const ModelProto model = parse_model(file, path);
  check_expansion(model);
  ir::Graph graph = Importer(model).import_main();
  read_ultralytics_metadata(model.metadata, graph);
  return graph;
}

ValueIds add_operator(ir::Graph& graph, std::string_view type, const ValueIds& inputs, ir::Attributes attributes,
                      std::size_t output_count, int64_t opset) {
  const auto converter = all_converters().find(type);
  if (converter == all_converters().end()) unsupported("there is no operator '{}'", type);
  Notes notes{.indexed = graph.nodes.size()};
  NodeContext context{
      graph, notes, type.substr(type.rfind('.') + 1), opset, inputs, output_count, output_count, std::move(attributes)};
  context.subgraph = [](std::string_view, const std::vector<ir::Value>&) -> ir::Graph {
    unsupported("a node with a subgraph can come only from a file");
  };
  ValueIds outputs = convert(converter->second, context);
  if (!notes.sequences.empty()) unsupported("a sequence can come only from a file");
  if (outputs.size() < output_count) unsupported("output {} is not supported", outputs.size());
  outputs.resize(output_count);
  return outputs;
}

ValueIds add_node(ir::Graph& graph, std::string_view type, const ValueIds& inputs,
                  const std::vector<std::string>& output_names, ir::Attributes attributes, int64_t opset) {
  const auto first_new_value = static_cast<ValueId>(graph.values.size());
  ValueIds outputs = add_operator(graph, type, inputs, std::move(attributes), output_names.size(), opset);
  for (std::size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = name_output(graph, outputs[i], first_new_value, output_names[i]);
  return outputs;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& [name, converter] : all_converters()) names.emplace_back(name);
  return names;
}

}  // namespace tercel::onnx
