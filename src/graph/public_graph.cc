// The public Graph class, over ir::Graph.
#include "base/tensor.h"
#include "graph/edits.h"
#include "graph/ports.h"
#include "graph/task.h"
#include "tercel/graph.h"

namespace tercel {
namespace {

template <class Edit>
Graph edited(ir::Graph copy, const Edit& edit) {
  edit(copy);
  return Graph(std::move(copy));
}

}  // namespace

Graph::Graph(ir::Graph graph) {
  make_port_names_unique(graph);
  graph_ = std::make_shared<const ir::Graph>(std::move(graph));
}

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

void Graph::reshape(const Shapes& shapes) { *this = Graph(reshape_inputs(*graph_, shapes)); }

void Graph::rename(const std::string& name, const std::string& new_name) {
  *this = edited(*graph_, [&](ir::Graph& graph) { ir::rename(graph, name, new_name); });
}

void Graph::add_constant(const std::string& name, const TensorView& values) {
  check_new_name(*graph_, name);
  *this = edited(*graph_, [&](ir::Graph& graph) { graph[graph.add_constant(copy_of(values))].name = name; });
}

void Graph::add_output(const std::string& name) {
  *this = edited(*graph_, [&](ir::Graph& graph) { ir::add_output(graph, name); });
}

void Graph::cut(const CutOptions& options) { *this = Graph(ir::cut(*graph_, options)); }

void Graph::set_input(const std::string& name, const InputOptions& options) {
  *this = edited(*graph_, [&](ir::Graph& graph) { ir::set_input(graph, name, options); });
}

void Graph::set_output(const std::string& name, const OutputOptions& options) {
  *this = edited(*graph_, [&](ir::Graph& graph) { ir::set_output(graph, name, options); });
}

void Graph::set_task(TaskKind kind, const TaskOptions& options) {
  *this = edited(*graph_, [&](ir::Graph& graph) { ir::set_task(graph, kind, options); });
}

}  // namespace tercel
