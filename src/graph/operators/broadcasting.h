// Applying a function to each element of some tensors, with NumPy's broadcasting.
//
// The function is compiled into one loop, over dense arrays of its own types. An operand that is broadcast, or of
// another type, is brought into that form a piece at a time, in a buffer that stays in the first-level cache.
#pragma once

#include <array>
#include <functional>

#include "graph/operator.h"

namespace tercel::ir {

inline constexpr std::size_t kMaxOperands = 3;

// A tensor, and the type in which a loop reads it.
struct Operand {
  Tensor tensor;
  DType dtype;
};

// `loop(operands, results, count)` writes `count` results of type `result_dtype`, which are converted to the output's.
using DenseLoop = std::function<void(const std::array<const void*, kMaxOperands>&, void*, int64_t)>;
void run_broadcast(const std::vector<Operand>& operands, Tensor& output, DType result_dtype, const DenseLoop& loop);

// output = function(inputs...), where each input is read as the matching one of the types `Ts`.
template <class... Ts, class Function>
void map_elements(const std::array<Tensor, sizeof...(Ts)>& inputs, Tensor& output, const Function& function) {
  using Result = std::invoke_result_t<Function, Ts...>;
  [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    run_broadcast({{inputs[kIndex], dtype_of<Ts>()}...}, output, dtype_of<Result>(),
                  [function](std::array<const void*, kMaxOperands> operands, void* memory, int64_t count) {
                    auto* __restrict results = static_cast<Result*>(memory);
                    for (int64_t i = 0; i < count; ++i) {
                      results[i] = function(static_cast<const Ts*>(operands[kIndex])[i]...);
                    }
                  });
  }(std::index_sequence_for<Ts...>{});
}

// output = function(input 0, input 1), worked out in the type T.
template <class T, class Function>
void map_pair(const Call& call, Tensor& output, const Function& function) {
  map_elements<T, T>({call.tensor(0), call.tensor(1)}, output, function);
}

// An elementwise operator with two inputs of one type, which its output has too.
Operator pair_operator(std::string_view name, decltype(Operator::evaluate) evaluate);

}  // namespace tercel::ir
