// An operator with no kernel, run by its reference evaluation.
#include "backends/cpu/steps/reference.h"

#include "backends/cpu/steps/steps.h"
#include "graph/evaluation.h"

namespace tercel::cpu {
namespace {

class ReferenceStep final : public Step {
 public:
  ReferenceStep(Planner& planner, const ir::Node& node, const decltype(ir::Operator::evaluate)& evaluate)
      : node_(node), evaluate_(evaluate ? evaluate : node.op->evaluate) {
    const auto adopt = [&](ir::ValueId& id) {
      if (id == ir::kAbsent) return;
      ir::Value value = planner.graph()[id];
      operands_.push_back(value.constant ? Operand{} : planner.use(id));
      if (value.constant) value.constant = copy_of(*value.constant);
      dense_.push_back(value.constant || is_dense(operands_.back(), value));
      on_stored_numbers_ &= !value.quantization && value.dtype != DType::kFloat16;
      id = graph_.add_value(std::move(value));
    };
    std::ranges::for_each(node_.inputs, adopt);
    std::ranges::for_each(node_.outputs, adopt);
  }

  void run(int64_t /*tile*/, const Frame& frame) const override {
    std::vector<Tensor> inputs;
    for (const ir::ValueId id : node_.inputs) {
      if (id == ir::kAbsent || graph_[id].constant) {
        inputs.push_back(id == ir::kAbsent ? Tensor() : graph_[id].constant.value());
      } else {
        inputs.push_back(
            dense_[id] ? in_place(frame, id)
                       : copy_of({frame[operands_[id]], graph_[id].dtype, graph_[id].shape, operands_[id].strides}));
      }
    }
    const std::vector<Tensor> outputs =
        in_context([&] { return describe(node_); }, [&] { return evaluate(frame, inputs); });
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Operand& target = operands_[node_.outputs[i]];
      if (outputs[i].data() == frame[target]) continue;
      const std::size_t size = size_of(outputs[i].dtype());
      copy_strided(outputs[i].data(), dense_strides(outputs[i].shape(), static_cast<int64_t>(size)), frame[target],
                   target.strides, outputs[i].shape(), size);
    }
  }

 private:
  Tensor in_place(const Frame& frame, ir::ValueId id) const {
    return {graph_[id].dtype, graph_[id].shape, std::shared_ptr<void>(std::shared_ptr<void>(), frame[operands_[id]])};
  }

  // Where no number has to be converted, the operator writes straight into the plan's memory.
  std::vector<Tensor> evaluate(const Frame& frame, const std::vector<Tensor>& inputs) const {
    if (!on_stored_numbers_ || !evaluate_ || node_.op->copies) return ir::evaluate(graph_, node_, inputs);
    std::vector<Tensor> outputs;
    for (const ir::ValueId id : node_.outputs)
      outputs.push_back(dense_[id] ? in_place(frame, id) : Tensor(graph_[id].dtype, graph_[id].shape));
    evaluate_(ir::Call(graph_, node_, inputs), outputs);
    return outputs;
  }

  ir::Graph graph_;  // holds only the node's values
  ir::Node node_;
  decltype(ir::Operator::evaluate) evaluate_;
  std::vector<Operand> operands_;  // by value
  std::vector<bool> dense_;
  bool on_stored_numbers_ = true;
};

}  // namespace

std::unique_ptr<Step> make_evaluating_step(Planner& planner, const ir::Node& node,
                                           const decltype(ir::Operator::evaluate)& evaluate) {
  return std::make_unique<ReferenceStep>(planner, node, evaluate);
}

bool make_reference(Planner& planner, const ir::Node& node) {
  planner.add(make_evaluating_step(planner, node), fmt::format("reference {}", node.type()), {&node});
  return true;
}

}  // namespace tercel::cpu
