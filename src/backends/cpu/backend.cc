#include "backends/cpu/backend.h"

#include "backends/cpu/lowering/lowering.h"
#include "backends/cpu/planner.h"
#include "backends/cpu/steps/steps.h"

namespace tercel::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(const BackendOptions& options, Isa isa)
      : machine_(describe_machine(kernels_for(isa), options.threads)), weights_(options.many_plans) {
    machine_.uses_bfloats = options.precision == "bf16" && machine_.kernels.shorten != nullptr &&
                            (isa == Isa::kPortable || isa_extras().bfloats);
  }

  std::unique_ptr<Plan> plan(ir::Graph graph) override {
    lower(graph, machine_.kernels);
    Planner planner(machine_, graph, weights_);
    for (const ir::Node& node : graph.nodes) {
      if (planner.is_claimed(node)) continue;
      in_context([&] { return describe(node); },
                 [&] { return std::ranges::any_of(kStepMakers, [&](auto make) { return make(planner, node); }); });
    }
    add_output_copies(planner);
    return planner.finish();
  }

 private:
  Machine machine_;
  WeightCache weights_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const BackendOptions& options, Isa isa) {
  return std::make_unique<CpuBackend>(options, isa);
}

}  // namespace tercel::cpu
