#include "formats/onnx/import.h"

#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "formats/importing.h"
#include "formats/onnx/converter.h"
#include "formats/onnx/proto.h"

namespace tercel::onnx {
namespace {

constexpr int64_t kOldestOpset = 7;

// The file's order, except that a node waits for those that it reads from. Editing tools often append out of order.
std::vector<std::size_t> sort_nodes(const std::vector<NodeProto>& nodes) {
  std::unordered_map<std::string_view, std::size_t> writers;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string_view name : nodes[i].outputs) {
      if (!name.empty() && !writers.emplace(name, i).second) invalid_model("two nodes write the tensor '{}'", name);
    }
  }
  std::vector<std::vector<std::size_t>> readers(nodes.size());
  std::vector<int> waiting(nodes.size());
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string_view name : nodes[i].inputs) {
      if (const auto writer = writers.find(name); writer != writers.end()) {
        readers[writer->second].push_back(i);
        ++waiting[i];
      }
    }
    if (waiting[i] == 0) ready.push(i);
  }
  std::vector<std::size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const std::size_t reader : readers[order.back()]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (waiting[i] > 0)
      invalid_model("the graph has a cycle, which node '{}' ({}) depends on", nodes[i].name, nodes[i].type);
  }
  return order;
}

class Importer {
 public:
  explicit Importer(const ModelProto& model) : model_(model) {
    const GraphProto& source = model.graph;
    for (const NodeProto& node : source.nodes) used_.insert(node.inputs.begin(), node.inputs.end());
    for (const ir::Value& value : source.value_infos) declared_[value.name] = &value;
    for (const ir::Value& value : source.outputs) {
      declared_[value.name] = &value;
      used_.insert(value.name);
    }
    used_.erase("");
  }

  ir::Graph import() && {
    const GraphProto& source = model_.graph;
    for (const ir::Value& value : source.initializers) values_[value.name] = graph_.add_value(value);
    for (const ir::Value& input : source.inputs) {
      if (values_.contains(input.name)) continue;  // older exporters list the weights as inputs too
      if (!input.typed) unsupported("input '{}' is not a tensor of numbers with a stated number of axes", input.name);
      values_[input.name] = graph_.add_input(input.name, input.dtype, input.shape);
    }
    for (const std::size_t index : sort_nodes(source.nodes)) add(source.nodes[index]);
    for (const ir::Value& output : source.outputs) add_output(graph_, find(output.name), output);
    return std::move(graph_);
  }

 private:
  ir::ValueId find(std::string_view name) const {
    const auto value = values_.find(name);
    if (value == values_.end()) invalid_model("the tensor '{}' is used, but nothing defines it", name);
    return value->second;
  }

  void add(const NodeProto& node) {
    SourceNode source{node.domain.empty() ? std::string(node.type) : fmt::format("{}.{}", node.domain, node.type),
                      std::string(node.name),
                      {},
                      {}};
    for (const std::string_view name : node.inputs) source.inputs.push_back(name.empty() ? ir::kAbsent : find(name));
    // Optional outputs that nothing reads, such as Dropout's mask, need not be made.
    std::size_t count = node.outputs.size();
    while (count > 1 && !used_.contains(node.outputs[count - 1])) --count;
    for (std::size_t i = 0; i < count; ++i) {
      const auto declared = declared_.find(node.outputs[i]);
      source.outputs.push_back(declared != declared_.end() ? *declared->second
                                                           : ir::Value{.name = std::string(node.outputs[i])});
    }
    NodeContext context{graph_, node.type, model_.opset, source.inputs, node.outputs.size(), node.attributes};
    Conversion conversion;
    if (const Converter converter = find_converter(source.type)) {
      conversion = [&, converter] {
        if (!node.problem.empty()) unsupported("{}", node.problem);
        ir::ValueIds outputs = converter(context);
        for (const auto& [name, value] : context.attributes) unsupported("the attribute '{}' is not supported", name);
        return outputs;
      };
    }
    const ir::ValueIds outputs = import_node(graph_, std::move(source), conversion);
    for (std::size_t i = 0; i < count; ++i) values_[node.outputs[i]] = outputs[i];
  }

  const ModelProto& model_;
  ir::Graph graph_;
  std::unordered_map<std::string_view, ir::ValueId> values_;
  std::unordered_map<std::string_view, const ir::Value*> declared_;
  std::unordered_set<std::string_view> used_;
};

}  // namespace

bool looks_like_model(std::string_view bytes) {
  return bytes.size() >= 2 && bytes[0] == '\x08' && bytes[1] > 0 && bytes[1] < 64;
}

ir::Graph import_model(const SharedBytes& file, const std::filesystem::path& path) {
  const ModelProto model = parse_model(file, path);
  if (model.opset < kOldestOpset) {
    unsupported("the model uses ONNX opset {}, and the oldest supported is {}; update it with onnx.version_converter",
                model.opset, kOldestOpset);
  }
  return Importer(model).import();
}

}  // namespace tercel::onnx
