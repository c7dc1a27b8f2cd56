// LSTM, GRU and RNN cells: the operator's own steps, with the kernels' products and activations.
#include "graph/operators/recurrence.h"

#include "backends/cpu/convolution/product.h"
#include "backends/cpu/steps/reference.h"
#include "backends/cpu/steps/steps.h"

namespace tercel::cpu {

bool make_recurrence(Planner& planner, const ir::Node& node) {
  const ir::Call call = planner.call(node);
  const auto is_plain = [&](ir::ValueId id) { return id == ir::kAbsent || !planner.graph()[id].quantization; };
  if (!node.is("Recurrence") || !call.value(1).constant || !planner.is_inexact(node.output()) || call.shape()[1] == 0 ||
      !std::ranges::all_of(node.inputs, is_plain) || !std::ranges::all_of(node.outputs, is_plain)) {
    return false;
  }
  const Kernels& kernels = planner.kernels();
  const ptrdiff_t batch = call.shape()[1];
  const int64_t size = call.shape(1)[0];
  const int64_t gates = call.shape(1)[1] / size;

  // By the gate that they start at.
  std::vector<Product> products(gates);
  for (const Span part :
       gates == 3 ? std::vector<Span>{{0, 2}, {2, 1}} : std::vector<Span>{{0, static_cast<ptrdiff_t>(gates)}}) {
    const TensorView columns(bytes_of(call.tensor(1)) + 4 * part.first * size, DType::kFloat32,
                             {part.count * size, 1, 1, size}, {4, 0, 0, 4 * gates * size});
    const Filter filter{.weights = copy_of(columns), .bias = std::vector<float>(part.count * size)};
    const auto pack = [&](Shelf& shelf) { return pack_dense(kernels, shelf, filter, Arithmetic::kFloat, false); };
    products[part.first] =
        Product(kernels, planner.use_weights({filter, {static_cast<int64_t>(Arithmetic::kFloat), 1}}, pack), {0, 0, 4});
  }
  std::vector<ptrdiff_t> input_pixels(batch + kPixelSlack);
  std::vector<ptrdiff_t> output_pixels(batch + kPixelSlack);
  list_pixels(input_pixels.data(), 0, 1, batch, 0, 4 * size);
  list_pixels(output_pixels.data(), 0, 1, batch, 0, 4 * gates * size);

  const ir::RecurrenceArithmetic arithmetic{
      [=](const float* states, int64_t first, int64_t /*count*/, float* results) {
        products[first].multiply({.input = reinterpret_cast<const byte*>(states),
                                  .output = reinterpret_cast<byte*>(results + first * size),
                                  .input_pixels = input_pixels.data(),
                                  .output_pixels = output_pixels.data(),
                                  .pixels = batch},
                                 {0, std::ssize(products[first].panels())}, 0);
      },
      [&kernels](UnaryFunction function, const float* source, float* target, int64_t count) {
        kernels.unary_fused[static_cast<std::size_t>(function.kind)]({reinterpret_cast<const byte*>(source), 0, 4}, {},
                                                                     {reinterpret_cast<byte*>(target), 0, 4}, 1, count,
                                                                     {.function = function});
      }};
  const auto evaluate = [arithmetic](const ir::Call& operands, std::span<Tensor> outputs) {
    ir::run_recurrence(operands, outputs, arithmetic);
  };
  planner.add(make_evaluating_step(planner, node, evaluate), "recurrence", {&node});
  return true;
}

}  // namespace tercel::cpu
