#include "backends/partition.h"

#include <cstring>
#include <set>

#include "graph/edits.h"

namespace tercel {
namespace {

struct Part {
  std::unique_ptr<Plan> plan;
  ir::ValueIds inputs;
  ir::ValueIds outputs;
};

class PartitionedPlan final : public Plan {
 public:
  PartitionedPlan(const ir::Graph& graph, std::vector<Part> parts, PlanInfo info)
      : parts_(std::move(parts)),
        inputs_(ir::values_of(graph.inputs)),
        outputs_(ir::values_of(graph.outputs)),
        info_(std::move(info)) {
    for (const ir::ValueId id : outputs_) {
      bytes_[id] = graph[id].size_bytes();
      if (const auto& constant = graph[id].constant) constants_[id] = copy_of(*constant);
    }
    for (const Part& part : parts_) {
      for (const ir::ValueId id : part.outputs) {
        if (bytes_.emplace(id, graph[id].size_bytes()).second) info_.working_bytes += bytes_[id];
      }
    }
  }

  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           const JobOptions& options) const override {
    for_each_part(inputs, outputs, [&](const Plan& plan, auto& from, auto& to) { plan.run(from, to, options); });
  }

  std::vector<double> time_steps(std::span<const void* const> inputs, std::span<void* const> outputs,
                                 const JobOptions& options) const override {
    std::vector<double> seconds;
    for_each_part(inputs, outputs, [&](const Plan& plan, auto& from, auto& to) {
      std::ranges::copy(plan.time_steps(from, to, options), std::back_inserter(seconds));
    });
    return seconds;
  }

  PlanInfo info() const override { return info_; }

 private:
  template <class Run>
  void for_each_part(std::span<const void* const> inputs, std::span<void* const> outputs, const Run& run) const {
    std::map<ir::ValueId, const void*> known;
    std::map<ir::ValueId, void*> wanted;
    std::vector<std::shared_ptr<void>> passed_on;
    for (const auto& [id, constant] : constants_) known[id] = constant.data();
    for (std::size_t i = 0; i < inputs.size(); ++i) known[inputs_[i]] = inputs[i];
    for (std::size_t i = 0; i < outputs.size(); ++i) wanted[outputs_[i]] = outputs[i];
    for (const Part& part : parts_) {
      std::vector<const void*> from;
      std::vector<void*> to;
      for (const ir::ValueId id : part.inputs) from.push_back(known.at(id));
      for (const ir::ValueId id : part.outputs) {
        known[id] =
            to.emplace_back(wanted.contains(id) ? wanted[id] : passed_on.emplace_back(allocate(bytes_.at(id))).get());
      }
      run(*part.plan, from, to);
    }
    // An output may also be an input, a constant or another output.
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const void* source = known.at(outputs_[i]);
      if (const int64_t bytes = bytes_.at(outputs_[i]); source != outputs[i] && bytes > 0)
        std::memcpy(outputs[i], source, bytes);
    }
  }

  std::vector<Part> parts_;
  ir::ValueIds inputs_;
  ir::ValueIds outputs_;
  std::map<ir::ValueId, int64_t> bytes_;
  std::map<ir::ValueId, Tensor> constants_;
  PlanInfo info_;
};

// Stages take turns: even ones are the accelerator's, and odd ones the CPU's. A node goes into the first that it can.
struct Stages {
  Stages(const ir::Graph& graph, const std::vector<std::string>& refusals) : of_value(graph.values.size(), -1) {
    for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
      int stage = 0;
      for (const ir::ValueId id : graph.nodes[i].inputs) stage = std::max(stage, id == ir::kAbsent ? 0 : of_value[id]);
      if ((stage % 2 == 0) != refusals[i].empty()) ++stage;
      for (const ir::ValueId id : graph.nodes[i].outputs) of_value[id] = stage;
      nodes[stage].push_back(i);
    }
  }

  std::vector<int> of_value;  // -1 for inputs and constants
  std::map<int, std::vector<std::size_t>> nodes;
};

void refuse_light_stages(const ir::Graph& graph, std::vector<std::string>& refusals) {
  const Stages stages(graph, refusals);
  if (stages.nodes.size() == 1) return;
  for (const auto& [stage, nodes] : stages.nodes) {
    if (stage % 2 == 1 || std::ranges::any_of(nodes, [&](std::size_t i) { return bool{graph.nodes[i].op->macs}; }))
      continue;
    for (const std::size_t i : nodes) refusals[i] = "too little work to be worth the transfers";
  }
}

class PartitionedBackend final : public Backend {
 public:
  PartitionedBackend(std::unique_ptr<Accelerator> accelerator, std::unique_ptr<Backend> cpu)
      : accelerator_(std::move(accelerator)), cpu_(std::move(cpu)) {}

  std::unique_ptr<Plan> plan(ir::Graph graph) override {
    accelerator_->prepare(graph);
    std::vector<std::string> refusals = accelerator_->refusals(graph);
    refuse_light_stages(graph, refusals);
    const Stages stages(graph, refusals);

    std::map<int, std::set<ir::ValueId>> taken;  // by each stage, from outside it
    std::map<int, std::set<ir::ValueId>> given;
    for (const ir::Port& port : graph.outputs) given[stages.of_value[port.value]].insert(port.value);
    for (const ir::Node& node : graph.nodes) {
      const int stage = stages.of_value[node.output()];
      for (const ir::ValueId id : node.inputs) {
        if (id == ir::kAbsent || graph[id].constant || stages.of_value[id] == stage) continue;
        taken[stage].insert(id);
        given[stages.of_value[id]].insert(id);
      }
    }
    const auto ports = [&](const ir::ValueIds& ids) {
      std::vector<ir::Port> result;
      for (const ir::ValueId id : ids) result.push_back({graph[id].name, id});
      return result;
    };

    std::vector<Part> parts;
    PlanInfo whole;
    for (const auto& [stage, nodes] : stages.nodes) {
      Part& part = parts.emplace_back(
          Part{nullptr, {taken[stage].begin(), taken[stage].end()}, {given[stage].begin(), given[stage].end()}});
      const bool on_cpu = stage % 2 == 1;
      part.plan = (on_cpu ? *cpu_ : *accelerator_).plan(extract(graph, ports(part.inputs), ports(part.outputs)));
      std::map<std::string_view, std::string_view> reasons;
      for (const std::size_t i : nodes) reasons.emplace(graph.nodes[i].name, refusals[i]);
      PlanInfo info = part.plan->info();
      whole.weight_bytes += info.weight_bytes;
      whole.working_bytes += info.working_bytes;
      for (StepInfo& step : info.steps) {
        step.device = on_cpu ? "cpu" : accelerator_->name();
        step.reason = reasons.contains(step.name) ? reasons[step.name] : refusals[nodes.front()];
        whole.steps.push_back(std::move(step));
      }
    }
    return std::make_unique<PartitionedPlan>(graph, std::move(parts), std::move(whole));
  }

 private:
  std::unique_ptr<Accelerator> accelerator_;
  std::unique_ptr<Backend> cpu_;
};

}  // namespace

std::unique_ptr<Backend> make_partitioned_backend(std::unique_ptr<Accelerator> accelerator,
                                                  std::unique_ptr<Backend> cpu) {
  return std::make_unique<PartitionedBackend>(std::move(accelerator), std::move(cpu));
}

}  // namespace tercel
