#include "backends/reference/backend.h"

#include "base/tensor.h"
#include "graph/evaluation.h"

namespace tercel::reference {
namespace {

class ReferencePlan final : public Plan {
 public:
  explicit ReferencePlan(ir::Graph graph) : graph_(std::move(graph)) {
    for (const ir::Node& node : graph_.nodes) {
      for (const ir::ValueId output : node.outputs) check_memory(graph_[output].size_bytes(), describe(node));
    }
  }

  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           const JobOptions& options) const override {
    std::vector<Tensor> tensors;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const ir::Value& value = graph_[graph_.inputs[i].value];
      tensors.push_back(copy_of({inputs[i], value.dtype, value.shape}));
    }
    const std::vector<Tensor> results = evaluate(graph_, tensors, [&] { check_deadline(options); });
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      std::copy_n(bytes_of(results[i]), results[i].size_bytes(), static_cast<std::byte*>(outputs[i]));
    }
  }

  PlanInfo info() const override {
    PlanInfo info;
    for (const ir::Node& node : graph_.nodes) {
      const int64_t macs = node.op->macs ? node.op->macs(ir::Call(graph_, node)) : 0;
      info.steps.push_back({fmt::format("reference {}", node.type()), node.name, macs});
    }
    return info;
  }

 private:
  ir::Graph graph_;
};

class ReferenceBackend final : public Backend {
 public:
  std::unique_ptr<Plan> plan(ir::Graph graph) override { return std::make_unique<ReferencePlan>(std::move(graph)); }
};

}  // namespace

std::unique_ptr<Backend> make_backend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace tercel::reference
