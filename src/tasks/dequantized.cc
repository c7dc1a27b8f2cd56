#include "graph/quantization.h"
#include "tercel/tasks.h"

namespace tercel {

Tensor dequantized(const Tensor& output, const TensorInfo& info) {
  const ir::Value value{info.name, true, output.dtype(), output.shape(), info.quantization};
  if (value.quantization) ir::check_quantization(value);
  return cast(ir::real_numbers(output, value), DType::kFloat32);
}

}  // namespace tercel
