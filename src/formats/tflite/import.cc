#include "formats/tflite/import.h"

#include "formats/tflite/converter.h"
#include "formats/tflite/metadata.h"
#include "formats/widening.h"

namespace tercel::tflite {
namespace {

constexpr int kMaxNesting = 64;

// Adds the operators of one subgraph.
class SubGraphImporter {
 public:
  // `budget` is how many more tensors and operators may be read, by this and all other subgraphs.
  SubGraphImporter(const File& file, std::size_t index, ir::Graph& graph, int64_t& budget, int depth)
      : file_(file),
        subgraph_(entry(file.model.subgraphs(), index, "subgraph")),
        graph_(graph),
        budget_(budget),
        depth_(depth),
        values_(count_of(subgraph_.tensors()), kAbsent) {
    budget -= static_cast<int64_t>(values_.size() + count_of(subgraph_.operators()) + 1);
    if (depth > kMaxNesting || budget < 0) {
      fail(ErrorKind::kLimit, "the model has more than {} nodes or {} levels of subgraphs, the limit", ir::kMaxNodes,
           kMaxNesting);
    }
  }

  ValueIds run(const ValueIds& inputs) && {
    const auto input_indices = numbers_in<std::size_t>(subgraph_.inputs());
    if (input_indices.size() != inputs.size()) invalid_model("its inputs do not match those of its subgraph");
    for (std::size_t i = 0; i < inputs.size(); ++i) slot(input_indices[i]) = inputs[i];
    for (std::size_t i = 0; i < count_of(subgraph_.operators()); ++i) add(entry(subgraph_.operators(), i, "operator"));
    ValueIds outputs;
    for (const std::size_t index : numbers_in<std::size_t>(subgraph_.outputs())) outputs.push_back(find(index));
    return outputs;
  }

 private:
  ValueId& slot(std::size_t index) {
    entry(subgraph_.tensors(), index, "tensor");
    return values_[index];
  }

  // A tensor that no operator has written is a constant.
  ValueId find(std::size_t index) {
    ValueId& value = slot(index);
    if (value != kAbsent) return value;
    const ir::Value declared = declared_tensor(subgraph_, index);
    const auto read = [&] { return ValueIds{graph_.add_value(constant_tensor(file_, subgraph_, index))}; };
    value = import_node(graph_, {.type = "constant", .outputs = {{.name = declared.name}}}, read)[0];
    return value;
  }

  void add(const schema::Operator& op) {
    SourceNode source{.type = operator_name(entry(file_.model.operator_codes(), op.opcode_index(), "operator code"))};
    if (source.type == "edgetpu-custom-op") {
      unsupported(
          "this model was compiled for the Coral Edge TPU (it has the operator edgetpu-custom-op), and holds code for "
          "that chip alone. Give the .tflite file that it was compiled from, which usually has the same name without "
          "'_edgetpu'");
    }
    for (const int index : numbers_in<int>(op.inputs())) source.inputs.push_back(index == -1 ? kAbsent : find(index));
    const auto output_indices = numbers_in<std::size_t>(op.outputs());
    if (output_indices.empty() && all_converters().contains(source.type))
      invalid_model("a {} has no output", source.type);
    for (const std::size_t index : output_indices) {
      ir::Value& output = source.outputs.emplace_back(declared_tensor(subgraph_, index));
      output.dtype = widened_integer(output.dtype);
      output.typed = output.typed && !output.shape.empty();  // often just left out
    }
    const auto add_subgraph = [this](ir::Graph& graph, std::size_t index, const ValueIds& inputs) {
      return SubGraphImporter(file_, index, graph, budget_, depth_ + 1).run(inputs);
    };
    const NodeContext node{graph_, batched_, op, source.inputs, source.outputs, add_subgraph};
    Conversion conversion;
    if (const auto found = all_converters().find(source.type); found != all_converters().end()) {
      conversion = [&node, found] { return found->second(node); };
    }
    const ValueIds outputs = import_node(graph_, std::move(source), conversion);
    for (std::size_t i = 0; i < outputs.size(); ++i) slot(output_indices[i]) = outputs[i];
  }

  const File& file_;
  const schema::SubGraph& subgraph_;
  ir::Graph& graph_;
  int64_t& budget_;
  int depth_;
  ValueIds values_;  // by tensor index
  std::map<ValueId, Batched> batched_;
};

using NamedTensors = flatbuffers::Vector<flatbuffers::Offset<schema::NamedTensor>>;

// `tensors` has the tensor index of each port.
void add_aliases(const NamedTensors* names, const flatbuffers::Vector<int>* tensors, std::vector<ir::Port>& ports) {
  std::multimap<std::size_t, ir::Port*> unnamed;
  for (ir::Port& port : ports) unnamed.emplace(tensors->Get(&port - ports.data()), &port);
  for (std::size_t i = 0; i < count_of(names); ++i) {
    const schema::NamedTensor& named = entry(names, i, "name");
    const auto found = unnamed.lower_bound(named.tensor());
    if (found == unnamed.end() || found->first != named.tensor()) continue;
    found->second->aliases.emplace_back(bytes_in(named.name()));
    if (std::next(found) != unnamed.end() && std::next(found)->first == found->first)
      unnamed.erase(found);  // a tensor may be several outputs
  }
}

}  // namespace

ir::Graph import_model(const SharedBytes& bytes) {
  flatbuffers::Verifier verifier(reinterpret_cast<const std::uint8_t*>(bytes.data),
                                 std::min<std::size_t>(bytes.size, FLATBUFFERS_MAX_BUFFER_SIZE - 1), 64,
                                 16 * ir::kMaxNodes);
  if (!schema::VerifyModelBuffer(verifier)) {
    invalid_model("this TFLite model is truncated or damaged; download or export it again");
  }
  const File file{bytes, *schema::GetModel(bytes.data)};
  const schema::SubGraph& subgraph = entry(file.model.subgraphs(), 0, "subgraph");
  ir::Graph graph;
  ValueIds inputs;
  for (const std::size_t index : numbers_in<std::size_t>(subgraph.inputs())) {
    const ir::Value input = declared_tensor(subgraph, index);
    if (!input.typed) unsupported("input '{}' is not a tensor of plain numbers", input.name);
    inputs.push_back(add_widened_input(graph, input, widened_integer(input.dtype)));
  }
  int64_t budget = 8 * ir::kMaxNodes;
  const ValueIds outputs = SubGraphImporter(file, 0, graph, budget, 0).run(inputs);
  if (outputs.empty()) invalid_model("this TFLite model has no outputs");
  const auto output_indices = numbers_in<std::size_t>(subgraph.outputs());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const ir::Value output = declared_tensor(subgraph, output_indices[i]);
    add_output(graph, output.dtype == DType::kInt32 ? narrowed(graph, outputs[i], output.dtype) : outputs[i], output);
  }
  for (std::size_t i = 0; i < count_of(file.model.signatures()); ++i) {
    const schema::Signature& signature = entry(file.model.signatures(), i, "signature");
    if (signature.subgraph() != 0) continue;
    add_aliases(signature.inputs(), subgraph.inputs(), graph.inputs);
    add_aliases(signature.outputs(), subgraph.outputs(), graph.outputs);
    break;
  }
  read_metadata(file, graph);
  remove_unused(graph);
  return graph;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& [name, converter] : all_converters()) names.emplace_back(name);
  return names;
}

}  // namespace tercel::tflite
