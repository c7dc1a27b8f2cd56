#include "formats/tflite/import.h"

#include <array>

#include "base/tensor.h"
#include "formats/tflite/converter.h"

namespace tercel::tflite {
namespace {

std::optional<DType> find_type(int code) {
  using enum DType;
  constexpr std::nullopt_t kNone = std::nullopt;
  static constexpr std::array<std::optional<DType>, 17> kTypes = {kFloat32, kFloat16, kInt32, kUint8,  kInt64,   kNone,
                                                                  kBool,    kInt16,   kNone,  kInt8,   kFloat64, kNone,
                                                                  kUint64,  kNone,    kNone,  kUint32, kUint16};
  return code >= 0 && code < std::ssize(kTypes) ? kTypes[code] : kNone;
}

// Wider integers with a scale are biases, which count in units of their operator's sum whatever the file says.
std::optional<Quantization> quantization_of(const schema::Tensor& tensor, DType dtype) {
  const schema::Quantization* stored = tensor.quantization();
  if (stored == nullptr || !is_integer(dtype) || size_of(dtype) > 2) return std::nullopt;
  Quantization quantization{numbers_in<float>(stored->scale()), numbers_in<std::int32_t>(stored->zero_point())};
  if (quantization.scale.empty() || quantization.scale == std::vector{0.F}) return std::nullopt;
  if (quantization.zero_point.size() <= 1) {
    quantization.zero_point.resize(quantization.scale.size(),
                                   quantization.zero_point.empty() ? 0 : quantization.zero_point[0]);
  }
  if (quantization.per_axis() && count_of(tensor.shape()) > 1) quantization.axis = stored->axis();
  return quantization;
}

class Importer {
 public:
  explicit Importer(const SharedBytes& file)
      : file_(file),
        model_(*schema::GetModel(file.data)),
        subgraph_(entry(model_.subgraphs(), 0, "subgraph")),
        values_(count_of(subgraph_.tensors()), kAbsent) {}

  ir::Graph import() && {
    for (const std::size_t index : numbers_in<std::size_t>(subgraph_.inputs())) {
      const ir::Value input = declared(index);
      if (!input.typed) unsupported("input '{}' is not a tensor of plain numbers", input.name);
      values_[index] = graph_.add_input(input.name, input.dtype, input.shape, input.quantization);
    }
    for (std::size_t i = 0; i < count_of(subgraph_.operators()); ++i) add(entry(subgraph_.operators(), i, "operator"));
    for (const std::size_t index : numbers_in<std::size_t>(subgraph_.outputs()))
      add_output(graph_, find(index), declared(index));
    if (graph_.outputs.empty()) invalid_model("this TFLite model has no outputs");
    return std::move(graph_);
  }

 private:
  ir::Value declared(std::size_t index) const {
    const schema::Tensor& tensor = entry(subgraph_.tensors(), index, "tensor");
    ir::Value value{.name = std::string(bytes_in(tensor.name()))};
    if (value.name.empty()) value.name = fmt::format("tensor_{}", index);
    value.shape =
        numbers_in<int64_t>(count_of(tensor.shape_signature()) > 0 ? tensor.shape_signature() : tensor.shape());
    if (const std::optional<DType> dtype = find_type(tensor.type())) {
      value.typed = true;
      value.dtype = *dtype;
      value.quantization = quantization_of(tensor, *dtype);
    }
    return value;
  }

  std::string_view buffer(std::size_t index) const {
    const schema::Buffer& stored = entry(model_.buffers(), index, "buffer");
    if (stored.offset() <= 1) return bytes_in(stored.data());
    if (stored.offset() > file_.size || stored.size() > file_.size - stored.offset()) {
      invalid_model("this TFLite model is truncated; download or export it again");
    }
    return file_.text().substr(stored.offset(), stored.size());
  }

  // A tensor that no operator has written is a constant.
  ValueId find(std::size_t index) {
    const schema::Tensor& tensor = entry(subgraph_.tensors(), index, "tensor");
    if (values_[index] != kAbsent) return values_[index];
    ir::Value value = declared(index);
    return values_[index] =
               in_context([&] { return fmt::format("tensor '{}'", declared(index).name); },
                          [&] {
                            value.shape = numbers_in<int64_t>(tensor.shape());
                            // What cannot be read stays untyped, and makes the operators that use it unsupported.
                            value.typed = value.typed && tensor.sparsity() == nullptr && !tensor.is_variable();
                            if (value.typed)
                              value.constant = tensor_in(file_, buffer(tensor.buffer()), value.dtype, value.shape);
                            return graph_.add_value(std::move(value));
                          });
  }

  void add(const schema::Operator& op) {
    SourceNode source{.type = operator_name(entry(model_.operator_codes(), op.opcode_index(), "operator code"))};
    for (const int index : numbers_in<int>(op.inputs())) source.inputs.push_back(index == -1 ? kAbsent : find(index));
    const auto output_indices = numbers_in<std::size_t>(op.outputs());
    for (const std::size_t index : output_indices) source.outputs.push_back(declared(index));
    NodeContext context{graph_, op, source.inputs, source.outputs};
    for (ir::Value& output : source.outputs)
      output.typed = output.typed && !output.shape.empty();  // often just left out
    Conversion conversion;
    if (const Converter* converter = find_converter(source.type))
      conversion = [&, converter] { return (*converter)(context); };
    const ValueIds outputs = import_node(graph_, std::move(source), conversion);
    if (!graph_.nodes.empty() && graph_.nodes.back().opaque_type == "edgetpu-custom-op") {
      graph_.nodes.back().opaque_reason =
          "this model was compiled for the Coral Edge TPU, and holds code for that chip alone; give the .tflite file "
          "that it "
          "was compiled from, which usually has the same name without '_edgetpu'";
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) values_[output_indices[i]] = outputs[i];
  }

  const SharedBytes& file_;
  const schema::Model& model_;
  const schema::SubGraph& subgraph_;
  ValueIds values_;  // by tensor index
  ir::Graph graph_;
};

}  // namespace

ir::Graph import_model(const SharedBytes& file) {
  flatbuffers::Verifier verifier(reinterpret_cast<const std::uint8_t*>(file.data),
                                 std::min<std::size_t>(file.size, FLATBUFFERS_MAX_BUFFER_SIZE - 1), 64,
                                 16 * ir::kMaxNodes);
  if (!schema::VerifyModelBuffer(verifier))
    invalid_model("this TFLite model is truncated or damaged; download or export it again");
  return Importer(file).import();
}

}  // namespace tercel::tflite
