// Operators that pick, place or mask elements by their positions.
#include "base/dtype.h"
#include "formats/onnx/converter.h"
#include "formats/onnx/proto.h"

namespace tercel::onnx {
namespace {

ValueIds convert_scatter(NodeContext& node) {
  if (node.type == "Scatter") node.type = "ScatterElements";
  if (node.attributes.get("reduction", std::string()) != "mean") return convert_directly(node);
  node.attributes.set("reduction", "add");
  const ir::Attributes attributes = node.take_all();
  const DType dtype = node.input(0).dtype();
  const Term data = node.input(0).cast(is_float(dtype) ? dtype : DType::kInt64);
  const Term updates = node.input(2).cast(data.dtype());
  const auto ones_like = [](Term x) { return x.number(1).apply("Expand", {x.lengths()}); };
  const Term sums = data.apply(node.type, {node.input(1), updates}, attributes);
  const Term counts = ones_like(data).apply(node.type, {node.input(1), ones_like(updates)}, attributes);
  return {((is_float(dtype) ? sums : sums - sums % counts) / counts).cast(dtype)};  // integers round down
}

ValueIds convert_tensor_scatter(NodeContext& node) {
  const Term cache = node.input(0);
  const Term update = node.input(1);
  const int axis = node.take_axis(-2);
  Term indices = update.positions(axis);
  if (node.has(2)) indices = indices + node.input(2).along(0, cache.rank());
  if (node.take_choice("mode", {"linear", "circular"}) == 1) indices = indices % cache.length(axis);
  return {cache.apply("ScatterElements", {indices.apply("Expand", {update.lengths()}), update}, {{"axis", axis}})};
}

ValueIds convert_one_hot(NodeContext& node) {
  const int rank = node.rank() + 1;
  const int axis = normalize_axis(node.take_integer("axis", -1), rank);
  const Term depth = node.input(1).cast(DType::kInt64);
  const Term given = node.input(0).cast(DType::kInt64).unsqueeze({axis});
  const Term indices = (given < 0).choose(given + depth, given);
  const Term off = node.input(2).at(0);
  return {equal(indices, depth.range().along(axis, rank)).choose(node.input(2).at(1), off)};
}

// For each element of a matrix, how far above the diagonal it is.
Term above_diagonal(Term x) {
  const Term rows = x.positions(-2);
  return x.positions(-1) - rows;
}

ValueIds convert_trilu(NodeContext& node) {
  const Term x = node.input(0);
  const Term k = node.has(1) ? node.input(1) : node.integer(0);
  return {(node.take_flag("upper", true) ? above_diagonal(x) >= k : above_diagonal(x) <= k).choose(x, x.number(0))};
}

ValueIds convert_eye_like(NodeContext& node) {
  const int64_t code = node.take_integer("dtype", 0);
  const Term k = node.integer(node.take_integer("k", 0));
  return {equal(above_diagonal(node.input(0)), k).cast(code == 0 ? node.input(0).dtype() : dtype_from_code(code))};
}

ValueIds convert_reverse_sequence(NodeContext& node) {
  const Term x = node.input(0);
  const int time_axis = normalize_axis(node.take_integer("time_axis", 0), x.rank());
  const Term lengths = node.input(1).along(normalize_axis(node.take_integer("batch_axis", 1), x.rank()), x.rank());
  const Term time = x.positions(time_axis);
  const Term source = (time < lengths).choose(lengths - 1 - time, time);
  return {x.apply("GatherElements", {source.apply("Expand", {x.lengths()})}, {{"axis", time_axis}})};
}

// The input and its axis; without an axis, all its elements in a row.
std::pair<Term, int> along_optional_axis(NodeContext& node) {
  if (!node.attributes.has("axis")) return {node.input(0).flatten(), 0};
  return {node.input(0), node.take_axis(0)};
}

ValueIds convert_compress(NodeContext& node) {
  const auto [x, axis] = along_optional_axis(node);
  return {x.apply("Gather", {node.input(1).apply("NonZero").squeeze({0})}, {{"axis", axis}})};
}

ValueIds convert_unique(NodeContext& node) {
  const auto [x, axis] = along_optional_axis(node);
  Ints order = identity_permutation(x.rank());
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  node.stored_inputs = {x.transpose(order)};
  node.type = "Distinct";
  node.output_count = 3;
  ValueIds outputs = convert_directly(node);
  outputs.insert(outputs.begin(), x.apply("Gather", {outputs[0]}, {{"axis", axis}}));
  return outputs;
}

ValueIds convert_size(NodeContext& node) { return {node.stored(0).lengths().product().squeeze({0})}; }

}  // namespace

void add_indexing_converters(Converters& converters) {
  converters.insert({{"Compress", convert_compress},
                     {"EyeLike", convert_eye_like},
                     {"OneHot", convert_one_hot},
                     {"ReverseSequence", convert_reverse_sequence},
                     {"Scatter", convert_scatter},
                     {"ScatterElements", convert_scatter},
                     {"ScatterND", convert_scatter},
                     {"Size", convert_size},
                     {"TensorScatter", convert_tensor_scatter},
                     {"Trilu", convert_trilu},
                     {"Unique", convert_unique}});
}

}  // namespace tercel::onnx
