// The public Graph class, over ir::Graph.
#include "graph/graph.h"
#include "graph/inference.h"
#include "graph/ports.h"
#include "tercel/graph.h"

namespace tercel {

Graph::Graph(ir::Graph graph) : graph_(std::make_shared<const ir::Graph>(std::move(graph))) {}

std::vector<TensorInfo> Graph::inputs() const { return ir::describe_ports(*graph_, graph_->inputs); }

std::vector<TensorInfo> Graph::outputs() const { return ir::describe_ports(*graph_, graph_->outputs); }

std::vector<NodeInfo> Graph::nodes() const {
  const auto names = [&](const ir::ValueIds& ids) {
    std::vector<std::string> result;
    for (const ir::ValueId id : ids) result.push_back(id == ir::kAbsent ? "" : (*graph_)[id].name);
    return result;
  };
  std::vector<NodeInfo> infos;
  for (const ir::Node& node : graph_->nodes) {
    infos.push_back({node.name, std::string(node.type()), names(node.inputs), names(node.outputs),
                     node.opaque_reason.empty(), node.opaque_reason});
  }
  return infos;
}

void Graph::reshape(const std::map<std::string, Shape>& shapes) {
  ir::Graph edited = *graph_;
  ir::set_input_shapes(edited, shapes);
  *this = Graph(std::move(edited));
}

}  // namespace tercel
