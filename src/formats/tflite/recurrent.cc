// TFLite's LSTM. It is unrolled, since ONNX's has neither its projection nor its limit on the cell.
#include "formats/tflite/converter.h"

namespace tercel::tflite {
namespace {

// The first of each group of inputs. Gates are in the order input, forget, cell, output; the cell has no peephole.
enum LstmInput : std::uint8_t {
  kInputWeights = 1,
  kStateWeights = 5,
  kPeepholes = 9,
  kBiases = 12,
  kProjection = 16,
  kProjectionBias = 17,
  kFirstOutput = 18,
  kFirstCell = 19,
  kNormWeights = 20,
};

class Lstm {
 public:
  explicit Lstm(const NodeContext& node)
      : node_(node),
        graph_(node.graph),
        options_(required(node.op.options_as_Lstm())),
        coupled_(node.optional_input(kInputWeights) == kAbsent) {}

  ValueId unroll() const {
    constexpr int kTanh = 4;
    if (node_.shape().size() != 3) invalid_model("its input must have 3 axes");
    const int time_axis = options_.time_major() ? 0 : 1;
    const int64_t steps = node_.shape()[time_axis];
    if (steps < 1 || steps > kMaxUnrolled) unsupported("it must have a fixed number of steps, up to {}", kMaxUnrolled);
    if (graph_[node_.input(0)].quantization) unsupported("only its weights may be quantized");
    if (options_.activation() != kTanh || options_.diagonal() || node_.optional_input(kNormWeights + 1) != kAbsent) {
      unsupported("it must use tanh and full matrices, and no layer normalization");
    }
    const ValueId from_input = product(node_.input(0), joined(kInputWeights), joined(kBiases));
    const ValueId state_weights = joined(kStateWeights);
    // The state starts as zeros. One row of it serves any batch.
    ValueId output = add_slice(graph_, node_.input(kFirstOutput), 0, 0, 1);
    ValueId cell = add_slice(graph_, node_.input(kFirstCell), 0, 0, 1);
    ValueIds outputs;
    for (int64_t step = 0; step < steps; ++step) {
      const ValueId now = add_slice(graph_, from_input, time_axis, step, step + 1);
      advance(graph_.add("Add", {now, product(output, state_weights, kAbsent)}), cell, output);
      outputs.push_back(output);
    }
    return graph_.add("Concat", outputs, {{"axis", time_axis}});
  }

 private:
  ValueId real(int input) const {
    const ValueId value = node_.input(input);
    return graph_[value].quantization ? graph_.add("Dequantize", {value}) : value;
  }

  ValueId joined(int first) const {
    ValueIds parts;
    for (int gate = coupled_ ? 1 : 0; gate < 4; ++gate) parts.push_back(real(first + gate));
    return graph_.add("Concat", parts, {{"axis", 0}});
  }

  ValueId product(ValueId x, ValueId weights, ValueId bias) const {
    return graph_.add("MatMul", {x, weights, bias}, {{"transpose_b", 1}});
  }

  ValueId limited(ValueId x, float limit) const {
    return limit > 0 ? graph_.add("Clip", {x, graph_.add_scalar(-limit), graph_.add_scalar(limit)}) : x;
  }

  void advance(ValueId sums, ValueId& cell, ValueId& output) const {
    const int64_t width = graph_[sums].shape.back() / (coupled_ ? 3 : 4);
    const auto sum_of = [&](int gate) {
      const int64_t first = (coupled_ ? gate - 1 : gate) * width;
      return add_slice(graph_, sums, -1, first, first + width);
    };
    const auto open = [&](int gate, int peephole) {
      ValueId sum = sum_of(gate);
      if (node_.optional_input(peephole) != kAbsent) {
        sum = graph_.add("Add", {sum, graph_.add("Mul", {cell, real(peephole)})});
      }
      return graph_.add("Sigmoid", {sum});
    };
    const ValueId forget = open(1, kPeepholes + 1);
    const ValueId admit = coupled_ ? graph_.add("Sub", {graph_.add_scalar(1), forget}) : open(0, kPeepholes);
    const ValueId fresh = graph_.add("Mul", {admit, graph_.add("Tanh", {sum_of(2)})});
    cell = limited(graph_.add("Add", {graph_.add("Mul", {forget, cell}), fresh}), options_.cell_clip());
    output = graph_.add("Mul", {open(3, kPeepholes + 2), graph_.add("Tanh", {cell})});
    if (node_.optional_input(kProjection) == kAbsent) return;
    output =
        limited(product(output, real(kProjection), node_.optional_input(kProjectionBias)), options_.projection_clip());
  }

  const NodeContext& node_;
  ir::Graph& graph_;
  const schema::LstmOptions& options_;
  bool coupled_;  // the input gate is 1 minus the forget gate
};

}  // namespace

void add_recurrent_converters(Converters& converters) {
  converters.emplace("UNIDIRECTIONAL_SEQUENCE_LSTM",
                     [](const NodeContext& node) { return ValueIds{Lstm(node).unroll()}; });
}

}  // namespace tercel::tflite
