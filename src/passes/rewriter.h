// The one way in which passes change a graph: each node in turn is kept, or gives way to others.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "graph/operator.h"

namespace tercel::ir {

class Rewriter {
 public:
  // Sees a node whose inputs have been rewritten already. It either returns false, or adds nodes to the graph, replaces
  // every output, and returns true. It never changes an existing node or value, so other readers cannot be harmed.
  using Rule = std::function<bool(Rewriter&, const Node&)>;

  // Offers each node to the rules in order, until one takes it. Then removes what is no longer used.
  static void run(Graph& graph, const std::vector<Rule>& rules);

  Graph& graph() const { return graph_; }
  Call call(const Node& node) const { return {graph_, node}; }

  // The node that writes `value`, if there is one and, where `type` is given, it is of that type.
  const Node* producer(ValueId value, std::string_view type = {}) const;
  // The same, if that node has no other output and nothing else reads `value`.
  const Node* sole_producer(ValueId value, std::string_view type = {}) const;

  // Later readers of `value` read `replacement`. Returns true, for a rule to return.
  bool replace(ValueId value, ValueId replacement);

  // Adds a node like `node` with other inputs, whose outputs are stored as `model` is, or else as those of `node` are.
  ValueIds add_copy(const Node& node, ValueIds inputs, std::optional<ValueId> model = {});
  bool replace_all(const Node& node, const ValueIds& replacements);

  // A constant matrix, transposed. Its memory is shared by all who ask, as the steps of an unrolled loop do.
  const Tensor& transposed(ValueId matrix);

 private:
  explicit Rewriter(Graph& graph) : graph_(graph), uses_(count_uses(graph)) {}
  void record_new_nodes(bool count_their_inputs);
  void release(ValueIds values);

  Graph& graph_;
  std::vector<int> uses_;
  std::vector<const Node*> producers_;
  std::vector<ValueId> replacements_;
  std::size_t recorded_ = 0;
  std::map<ValueId, Tensor> transposed_;
};

// The number in a float constant of one element.
std::optional<float> constant_number(const Value& value);

// True if no input or output of the node is quantized, and its result is float32.
bool is_plain_float(const Call& call);

}  // namespace tercel::ir
