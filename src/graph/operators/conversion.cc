// Operators that change how numbers are stored.
#include "graph/operators/families.h"

namespace tercel::ir {
namespace {

void copy_elements(const Call& call, std::span<Tensor> outputs) {
  const Tensor& input = call.tensor(0);
  convert(input.data(), input.dtype(), outputs[0].data(), outputs[0].dtype(), input.size());
}

// Evaluation goes through real numbers for every operator, which is all that these two have to do.
Operator identity_on_real_numbers(std::string_view name, bool to_quantized, std::vector<std::string_view> attributes) {
  return {.name = name,
          .kind = Kind::kElementwise,
          .attributes = std::move(attributes),
          .infer =
              [to_quantized](const Call& call) {
                call.expect_float();
                if (call.output().quantization.has_value() != to_quantized) {
                  invalid_model("its output must {}be quantized", to_quantized ? "" : "not ");
                }
                return Types{{DType::kFloat32, call.shape()}};
              },
          .evaluate = copy_elements,
          .unary = [](const Call&) { return UnaryFunction{}; }};
}

Types infer_bit_cast(const Call& call) {
  const DType from = call.value(0).dtype;
  const DType to = dtype_named(call.attributes().get<std::string>("to"));
  if (size_of(from) != size_of(to)) invalid_model("{} and {} differ in size", name_of(from), name_of(to));
  // float16 is held as float32 inside a model, and not every byte is a bool.
  if (from == DType::kFloat16 || to == DType::kFloat16 || to == DType::kBool) {
    unsupported("reading {} as {} is not supported", name_of(from), name_of(to));
  }
  return {{to, call.shape()}};
}

}  // namespace

void define_conversion(OperatorTable& table) {
  // From float or quantized numbers to the output's quantization. For "divide", see stored_numbers.
  table.push_back(identity_on_real_numbers("Quantize", true, {"divide"}));
  table.push_back(identity_on_real_numbers("Dequantize", false, {}));
  // "to" is a type's name, such as "float32".
  table.push_back({.name = "Cast",
                   .kind = Kind::kElementwise,
                   .attributes = {"to"},
                   .infer =
                       [](const Call& call) {
                         return Types{{dtype_named(call.attributes().get<std::string>("to")), call.shape()}};
                       },
                   .evaluate = copy_elements});
  table.push_back({.name = "BitCast",
                   .kind = Kind::kStored,
                   .attributes = {"to"},
                   .infer = infer_bit_cast,
                   .evaluate = [](const Call& call, std::span<Tensor> outputs) {
                     std::copy_n(bytes_of(call.tensor(0)), outputs[0].size_bytes(), bytes_of(outputs[0]));
                   }});
  // The same bytes under the output's quantization, or under none.
  table.push_back({.name = "Reinterpret",
                   .kind = Kind::kStored,
                   .infer =
                       [](const Call& call) {
                         const DType dtype = call.value(0).dtype;
                         if (call.output().quantization && call.output().dtype != dtype) {
                           invalid_model("{} numbers cannot be read as {}", name_of(dtype),
                                         name_of(call.output().dtype));
                         }
                         return Types{{dtype, call.shape()}};
                       },
                   .evaluate = copy_elements});
}

}  // namespace tercel::ir
