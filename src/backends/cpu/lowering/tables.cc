// A byte has 256 values, so the reference can work out any function of one in advance.
#include <cstring>
#include <numeric>

#include "backends/cpu/lowering/lowering.h"
#include "graph/evaluation.h"

namespace tercel::cpu {
namespace {

constexpr int64_t kByteValues = 256;

const ir::Operator& look_up_operator() {
  static const auto* const kOperator =
      new ir::Operator{.name = "LookUp",
                       .kind = ir::Kind::kStored,
                       .attributes = {"table"},
                       .evaluate = [](const ir::Call& call, std::span<Tensor> outputs) {
                         const byte* table = bytes_of(call.attributes().get<Tensor>("table"));
                         const byte* input = bytes_of(call.tensor(0));
                         std::transform(input, input + outputs[0].size(), bytes_of(outputs[0]),
                                        [&](byte index) { return table[static_cast<int>(index)]; });
                       }};
  return *kOperator;
}

// A value as a function of the bytes of `source`.
struct Tabulated {
  ir::ValueId source = ir::kAbsent;
  Tensor entries;
};

class Tabulator {
 public:
  explicit Tabulator(ir::Graph& graph) : graph_(graph), tables_(graph.values.size()) {}

  void run() {
    for (ir::Node& node : graph_.nodes) {
      const bool elementwise =
          node.op->kind == ir::Kind::kElementwise || node.op == &look_up_operator() || node.is("Reinterpret");
      if (!elementwise || !tabulate_node(node) || !is_8_bit(graph_[node.output()].dtype)) continue;
      const Tabulated& result = tables_[node.output()];
      ByteTable table{};
      std::memcpy(table.data(), result.entries.data(), table.size());
      const bool changes_nothing = std::ranges::adjacent_find(table, std::greater_equal<>()) == table.end();
      node = look_up_node(node.name, result.source, node.output(), table);
      if (changes_nothing) node = {&ir::operator_named("Reinterpret"), node.name, node.inputs, node.outputs};
    }
    ir::remove_unused(graph_);
  }

 private:
  Tabulated table_for(ir::ValueId id) const {
    if (tables_[id].source != ir::kAbsent || !is_8_bit(graph_[id].dtype)) return tables_[id];
    Tensor entries(graph_[id].dtype, {kByteValues});
    auto* first = static_cast<std::uint8_t*>(entries.data());
    std::iota(first, first + kByteValues, 0);
    return {id, entries};
  }

  // Evaluates the node on all 256 bytes, if it depends on nothing but one tensor of them.
  bool tabulate_node(const ir::Node& node) {
    ir::Graph small;
    ir::Node copy = node;
    std::vector<Tensor> tensors;
    ir::ValueId source = ir::kAbsent;
    const auto per_axis = [&](ir::ValueId id) {
      return id != ir::kAbsent && graph_[id].quantization && graph_[id].quantization->per_axis();
    };
    if (std::ranges::any_of(node.inputs, per_axis) || per_axis(node.output())) return false;
    for (ir::ValueId& input : copy.inputs) {
      Tensor& tensor = tensors.emplace_back();
      if (input == ir::kAbsent) continue;
      ir::Value value = graph_[input];
      if (value.constant) {
        if (value.constant->size() != 1) return false;
        value.constant = tensor = reshape(*value.constant, {});
      } else {
        const Tabulated table = table_for(input);
        if (table.source == ir::kAbsent || (source != ir::kAbsent && table.source != source)) return false;
        source = table.source;
        tensor = table.entries;
      }
      value.shape = tensor.shape();
      input = small.add_value(value);
    }
    // An integer division by a byte is an error only if that byte really is zero.
    const bool may_fail = !is_float(graph_[node.output()].logical_dtype()) && (node.is("Div") || node.is("Mod"));
    if (source == ir::kAbsent || may_fail || graph_[source].shape != graph_[node.output()].shape) return false;
    ir::Value output = graph_[node.output()];
    output.shape = {kByteValues};
    copy.outputs = {small.add_value(output)};
    tables_[node.output()] = {source, ir::evaluate(small, copy, tensors)[0]};
    return true;
  }

  ir::Graph& graph_;
  std::vector<Tabulated> tables_;
};

}  // namespace

void tabulate(ir::Graph& graph) { Tabulator(graph).run(); }

ir::Node look_up_node(std::string name, ir::ValueId input, ir::ValueId output, const ByteTable& table) {
  return {&look_up_operator(), std::move(name), {input}, {output}, {{"table", copy_of({table.data(), {kByteValues}})}}};
}

std::optional<ByteTable> table_of(const ir::Node& node) {
  if (node.op != &look_up_operator()) return std::nullopt;
  ByteTable table{};
  std::memcpy(table.data(), node.attributes.get<Tensor>("table").data(), table.size());
  return table;
}

}  // namespace tercel::cpu
