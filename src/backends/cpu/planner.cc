#include "backends/cpu/planner.h"

#include "backends/cpu/habits.h"
#include "backends/cpu/lowering/lowering.h"

namespace tercel::cpu {

Planner::Planner(const Machine& machine, const ir::Graph& graph, WeightCache& weights)
    : machine_(machine),
      graph_(graph),
      weights_(weights),
      readers_(find_readers(graph)),
      placement_(place_values(graph, readers_)),
      inexact_(graph.values.size()) {
  for (const ir::Port& port : graph.outputs) outputs_.insert(port.value);
  for (const ir::Node& node : graph.nodes) {
    positions_.emplace(&node, positions_.size());
    if (node.is("Conv") && graph[node.inputs[1]].constant) weights.expect_use(graph[node.inputs[1]].constant.value());
    const bool inexact =
        (node.op->macs && graph[node.inputs[0]].dtype == DType::kFloat32 && !node.attributes.has(kExactAttribute)) ||
        std::ranges::any_of(node.inputs, [&](ir::ValueId id) { return id != ir::kAbsent && inexact_[id]; });
    for (const ir::ValueId output : node.outputs) {
      check_memory(graph[output].size_bytes(), describe(node));
      inexact_[output] = inexact;
    }
  }
}

const ir::Node* Planner::sole_reader(ir::ValueId id) const {
  return readers_[id].size() == 1 && !outputs_.contains(id) && !is_claimed(*readers_[id][0]) ? readers_[id][0]
                                                                                             : nullptr;
}

bool Planner::has_slack(ir::ValueId id) const {
  const int buffer = placement_.operands[id].buffer;
  return buffer >= 0 && placement_.buffers[buffer].kind == Buffer::Kind::kArena;
}

const Operand& Planner::place(ir::ValueId id) {
  if (placement_.operands[id].buffer < 0) placement_.operands[id] = add_constant(graph_[id].constant.value());
  return placement_.operands[id];
}

Operand Planner::use(const Operand& operand, int64_t bytes) {
  next_.buffers.push_back(operand.buffer);
  next_.info.bytes += bytes;
  return operand;
}

Operand Planner::use(ir::ValueId id) { return use(place(id), graph_[id].size_bytes()); }

Operand Planner::use_output_port(std::size_t index) {
  return dense_operand(static_cast<int>(graph_.inputs.size() + index), graph_[graph_.outputs[index].value]);
}

void Planner::may_overwrite(ir::ValueId input, ir::ValueId output) {
  const auto is_whole_buffer = [&](ir::ValueId id) {
    return has_slack(id) && is_dense(place(id), graph_[id]) &&
           placement_.buffers[place(id).buffer].bytes == graph_[id].size_bytes();
  };
  if (input != ir::kAbsent && is_whole_buffer(input) && is_whole_buffer(output) &&
      graph_[input].size_bytes() == graph_[output].size_bytes() &&
      size_of(graph_[input].dtype) == size_of(graph_[output].dtype))
    next_.overwrites.emplace_back(place(input).buffer, place(output).buffer);
}

Operand Planner::add_temporary(const ir::Value& like) {
  placement_.buffers.push_back({Buffer::Kind::kArena, like.size_bytes()});
  return dense_operand(static_cast<int>(placement_.buffers.size() - 1), like);
}

Operand Planner::add_constant(const Tensor& tensor) {
  const ir::Value like{.dtype = tensor.dtype(), .shape = tensor.shape()};
  Operand operand = add_temporary(like);
  placement_.buffers.back().kind = Buffer::Kind::kConstant;
  placement_.buffers.back().constant = copy_of(tensor);  // which lets go of the file that it lies in
  weight_bytes_ += like.size_bytes();
  return operand;
}

std::shared_ptr<const PackedWeights> Planner::use_weights(const WeightKey& key,
                                                          const std::function<PackedWeights(Shelf&)>& pack) {
  std::shared_ptr<const PackedWeights> packed = weights_.find_or_pack(key, pack);
  weight_bytes_ += packed->bytes;
  next_.info.bytes += packed->bytes;
  next_.weight_bytes += packed->bytes;
  next_.info.integer |= in_integers(packed->arithmetic);
  return packed;
}

void Planner::add(std::unique_ptr<Step> step, std::string kernel, const Nodes& nodes) {
  Entry entry = std::exchange(next_, {});
  entry.position = nodes.empty() ? positions_.size() : 0;
  for (const ir::Node* node : nodes) {
    entry.position = std::max(entry.position, positions_.at(node));
    if (claimed_.insert(node).second && node->op->macs) entry.info.macs += node->op->macs(call(*node));
    entry.inexact |= node->op->macs && graph_[node->inputs[0]].dtype == DType::kFloat32;
  }
  entry.info.kernel = std::move(kernel);
  entry.info.name = nodes.empty() ? "" : nodes.front()->name;
  entry.info.tiles = step->tiles();
  entry.step = std::move(step);
  if (entry.info.tiles > 0) entries_.push_back(std::move(entry));
}

std::unique_ptr<Plan> Planner::finish() {
  std::vector<Entry*> order;
  for (Entry& entry : entries_) order.push_back(&entry);
  std::ranges::sort(order, {}, [](const Entry* entry) { return std::pair(entry->position, entry); });
  std::vector<std::unique_ptr<Step>> steps;
  PlanInfo info{.weight_bytes = weight_bytes_};
  bool backwards = false;
  for (Entry* entry : order) {
    for (const int index : entry->buffers) {
      Buffer& buffer = placement_.buffers[index];
      buffer.last_step = static_cast<int>(steps.size());
      if (buffer.first_step < 0) buffer.first_step = buffer.last_step;
    }
    const int64_t data_bytes = entry->info.bytes - entry->weight_bytes;
    backwards = !backwards && entry->info.tiles > machine_.threads &&
                data_bytes > std::max(machine_.level2_bytes / 2, 2 * entry->weight_bytes);
    steps.push_back(with_habits(std::move(entry->step), {backwards, entry->inexact}, machine_.threads));
    info.steps.push_back(std::move(entry->info));
  }
  for (int step = 0; step < std::ssize(order); ++step) {
    for (const auto [input, output] : order[step]->overwrites) {
      Buffer& heir = placement_.buffers[output];
      if (placement_.buffers[input].last_step == step && heir.first_step == step &&
          std::ranges::count(order[step]->buffers, input) == 1 && heir.takes_over < 0)
        heir.takes_over = input;
    }
  }
  return make_plan(std::move(steps), std::move(placement_.buffers), std::move(info), machine_.threads);
}

}  // namespace tercel::cpu
