#include "backends/cpu/placement.h"

#include <numeric>

#include "backends/cpu/steps/steps.h"
#include "graph/operators/movement.h"

namespace tercel::cpu {
namespace {

int64_t element_bytes(const ir::Value& value) { return static_cast<int64_t>(size_of(value.dtype)); }

bool same_strides(const Ints& a, const Ints& b, const Shape& shape) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && a[axis] != b[axis]) return false;
  }
  return true;
}

// The operand with the strides of its axes of length 1 made to fit the others, if it has a pitch.
std::optional<Operand> with_pitch(const Operand& operand, const ir::Value& value) {
  if (value.rank() == 0) return operand;
  const int64_t line = value.shape.back() * element_bytes(value);
  int64_t pitch = line;
  for (int axis = 0; axis + 1 < value.rank(); ++axis) {
    if (value.shape[axis] > 1) pitch = operand.strides[axis];
  }
  Ints strides = dense_strides({value.shape.begin(), value.shape.end() - 1}, pitch);
  strides.push_back(element_bytes(value));
  if (pitch < line || !same_strides(strides, operand.strides, value.shape)) return std::nullopt;
  return Operand{operand.buffer, operand.offset, strides};
}

class Placer {
 public:
  Placer(const ir::Graph& graph, const Readers& readers)
      : graph_(graph),
        readers_(readers),
        bases_(graph.values.size()),
        writers_(graph.values.size()),
        operands_(graph.values.size()) {
    std::iota(bases_.begin(), bases_.end(), 0);
    for (const ir::Node& node : graph.nodes) {
      for (const ir::ValueId output : node.outputs) writers_[output] = &node;
      if (is_reshape(graph, node)) bases_[node.output()] = bases_[node.inputs[0]];
    }
  }

  Placement run() {
    for (int64_t i = 0; i < std::ssize(graph_.inputs); ++i)
      give_buffer(graph_.inputs[i].value, Buffer::Kind::kInput, i);
    for (int64_t i = 0; i < std::ssize(graph_.outputs); ++i)
      give_buffer(bases_[graph_.outputs[i].value], Buffer::Kind::kOutput, i);
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      if (node->is("Concat") || node->is("Pad")) place_inputs_inside(*node);
    }
    for (const ir::Node& node : graph_.nodes) {
      if (!is_reshape(graph_, node) && node.op->copies && ir::parameters_known({graph_, node}))
        place_outputs_inside(node);
      for (const ir::ValueId output : node.outputs) settle(output);
    }
    return {std::move(buffers_), std::move(operands_)};
  }

 private:
  bool is_open(ir::ValueId id) const { return operands_[id].buffer < 0 && writers_[id] != nullptr; }

  // Adds a buffer of the value's size, and puts the value there unless it has a place.
  void give_buffer(ir::ValueId id, Buffer::Kind kind, int64_t position) {
    if (is_open(id) || kind == Buffer::Kind::kInput)
      operands_[id] = dense_operand(static_cast<int>(buffers_.size()), graph_[id]);
    buffers_.push_back({kind, graph_[id].size_bytes(), position});
  }

  const Operand& settle(ir::ValueId id) {
    const ir::ValueId base = bases_[id];
    if (is_open(base)) give_buffer(base, Buffer::Kind::kArena, 0);
    if (id != base) {
      operands_[id] = dense_operand(operands_[base].buffer, graph_[id]);
      operands_[id].offset = operands_[base].offset;
    }
    return operands_[id];
  }

  bool readers_accept(ir::ValueId id, Strides strides) const {
    return std::ranges::all_of(readers_[id], [&](const ir::Node* reader) {
      return !is_reshape(graph_, *reader) && accepted_strides({graph_, *reader}) >= strides;
    });
  }

  void place_inputs_inside(const ir::Node& node) {
    const ir::Call call(graph_, node);
    if (!ir::parameters_known(call) || is_reshape(graph_, node)) return;
    for (const ir::Copy& copy : node.op->copies(call)) {
      if (!call.has(copy.input)) continue;
      const ir::ValueId id = node.inputs[copy.input];
      const ir::Value& value = graph_[id];
      const bool whole = copy.shape == value.shape && copy.source_offset == 0 &&
                         same_strides(copy.source_strides, dense_strides(value.shape), value.shape);
      if (!whole || !is_open(bases_[id]) || element_count(value.shape) == 0) continue;
      const auto part =
          with_pitch(part_of(settle(node.output()), call.output(), copy.target_offset, copy.target_strides), value);
      if (part && is_dense(*part, value)) {
        operands_[bases_[id]] = dense_operand(part->buffer, graph_[bases_[id]]);
        operands_[bases_[id]].offset = part->offset;
      } else if (part && bases_[id] == id && readers_accept(id, Strides::kPitch) &&
                 accepted_strides({graph_, *writers_[id]}) >= Strides::kPitch) {
        operands_[id] = *part;
      }
    }
  }

  void place_outputs_inside(const ir::Node& node) {
    const ir::Call call(graph_, node);
    for (const ir::Copy& copy : node.op->copies(call)) {
      const ir::ValueId id = node.outputs[copy.output];
      const ir::Value& value = graph_[id];
      if (!is_open(id) || !call.has(copy.input) || call.value(copy.input).constant || copy.shape != value.shape ||
          element_count(value.shape) == 0)
        continue;
      const Operand view =
          part_of(operands_[node.inputs[copy.input]], call.value(copy.input), copy.source_offset, copy.source_strides);
      const std::optional<Operand> part = with_pitch(view, value);
      if (part ? is_dense(*part, value) || readers_accept(id, Strides::kPitch) : readers_accept(id, Strides::kAny)) {
        operands_[id] = part.value_or(view);
      }
    }
  }

  const ir::Graph& graph_;
  const Readers& readers_;
  std::vector<ir::ValueId> bases_;  // the value that each is a reshape of
  std::vector<const ir::Node*> writers_;
  std::vector<Operand> operands_;
  std::vector<Buffer> buffers_;
};

}  // namespace

Readers find_readers(const ir::Graph& graph) {
  Readers readers(graph.values.size());
  for (const ir::Node& node : graph.nodes) {
    for (const ir::ValueId input : node.inputs) {
      if (input != ir::kAbsent && (readers[input].empty() || readers[input].back() != &node))
        readers[input].push_back(&node);
    }
  }
  return readers;
}

Placement place_values(const ir::Graph& graph, const Readers& readers) { return Placer(graph, readers).run(); }

bool is_reshape(const ir::Graph& graph, const ir::Node& node) {
  const ir::Call call(graph, node);
  if (!call.has(0) || call.value(0).constant) return false;
  if (node.is("Reinterpret")) return true;
  const bool in_order =
      node.op->kind == ir::Kind::kView || (node.is("Transpose") && keeps_order(call.shape(), ir::permutation_of(call)));
  return in_order && ir::stored_alike(call);
}

Operand dense_operand(int buffer, const ir::Value& value) {
  return {buffer, 0, dense_strides(value.shape, element_bytes(value))};
}

Operand part_of(const Operand& whole, const ir::Value& value, int64_t offset, Ints strides) {
  const int64_t size = element_bytes(value);
  const auto in_bytes = [&](int64_t elements) {
    if (value.rank() < 2 || value.shape.back() == 0) return elements * size;
    return elements / value.shape.back() * whole.pitch() + elements % value.shape.back() * size;
  };
  for (int64_t& stride : strides) stride = in_bytes(stride);
  return {whole.buffer, static_cast<ptrdiff_t>(whole.offset + in_bytes(offset)), std::move(strides)};
}

bool same_place(const Operand& a, const Operand& b, const Shape& shape) {
  return a.buffer == b.buffer && a.offset == b.offset && same_strides(a.strides, b.strides, shape);
}

bool is_dense(const Operand& operand, const ir::Value& value) {
  return same_strides(operand.strides, dense_strides(value.shape, element_bytes(value)), value.shape);
}

}  // namespace tercel::cpu
