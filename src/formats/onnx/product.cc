// Products of matrices: Gemm, MatMul and Einsum.
#include <algorithm>

#include "formats/onnx/converter.h"

namespace tercel::onnx {
namespace {

Term transposed_matrix(Term x) {
  Ints permutation = identity_permutation(x.rank());
  if (x.rank() > 1) std::swap(permutation.back(), permutation[x.rank() - 2]);
  return x.transpose(permutation);
}

ValueIds convert_gemm(NodeContext& node) {
  return {add_gemm(node, node.input(0), node.input(1), node.optional_input(2), kAbsent)};
}

ValueIds convert_fused_matmul(NodeContext& node) {
  if (node.take_flag("transBatchA") || node.take_flag("transBatchB"))
    unsupported("transposed batches are not supported");
  const Term a = node.take_flag("transA") ? transposed_matrix(node.input(0)) : node.input(0);
  return {a.apply("MatMul", {node.input(1)}, {{"transpose_b", node.take_integer("transB", 0)}}) *
          node.take("alpha", 1.F)};
}

// An operand of Einsum, with a letter for each axis. Those that an ellipsis stands for get digits, counted from its
// end.
struct Labelled {
  Term term;
  std::string labels;

  void arrange(const std::string& order) {
    Ints permutation;
    for (const char label : order) permutation.push_back(static_cast<int64_t>(labels.find(label)));
    *this = {term.transpose(permutation), order};
  }

  void sum_over(int axis) {
    term = term.reduce("ReduceSum", {axis}).squeeze({axis});
    labels.erase(axis, 1);
  }

  // Takes the diagonal where a label is repeated, and sums over the labels that are not `needed`.
  void keep_only(const std::string& needed) {
    for (int axis = term.rank(); axis-- > 0;) {
      if (const auto first = static_cast<int>(labels.find(labels[axis])); first < axis) {
        term = equal(term.positions(first), term.positions(axis)).choose(term, term.number(0));
        sum_over(axis);
      } else if (needed.find(labels[axis]) == std::string::npos) {
        sum_over(axis);
      }
    }
  }
};

std::string labels_that(const std::string& labels, bool are_in, const std::string& others) {
  std::string kept = labels;
  std::erase_if(kept, [&](char label) { return (others.find(label) != std::string::npos) != are_in; });
  return kept;
}

// As one MatMul: [batch..., rows, depth] by [batch..., depth, columns].
Labelled contract(Labelled a, Labelled b, const std::string& needed) {
  a.keep_only(b.labels + needed);
  b.keep_only(a.labels + needed);
  const std::string shared = labels_that(a.labels, true, b.labels);
  const std::string batch = labels_that(shared, true, needed);
  const std::string depth = labels_that(shared, false, needed);
  const std::string rows = labels_that(a.labels, false, shared);
  const std::string columns = labels_that(b.labels, false, shared);
  a.arrange(batch + rows + depth);
  b.arrange(batch + depth + columns);
  const auto start = static_cast<int>(batch.size());
  const auto as_matrices = [&](Term x, int middle) {
    return x.reshape({x.lengths(0, start), x.lengths(start, middle).product(), x.lengths(middle).product()});
  };
  const int rows_end = start + static_cast<int>(rows.size());
  const int depth_end = start + static_cast<int>(depth.size());
  const Term left = as_matrices(a.term, rows_end);
  const Term product = left.times_matrix(as_matrices(b.term, depth_end));
  return {product.reshape({product.lengths(0, start), a.term.lengths(start, rows_end), b.term.lengths(depth_end)}),
          batch + rows + columns};
}

// With digits in place of an ellipsis: as many as it takes to reach `rank`, or else `count`.
std::string spelled_out(std::string labels, std::optional<int> rank, int count = 0) {
  const std::size_t ellipsis = labels.find("...");
  if (ellipsis != std::string::npos) labels.erase(ellipsis, 3);
  if (rank) count = *rank - static_cast<int>(std::min<std::size_t>(labels.size(), kMaxRank + 1));
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  if (!std::ranges::all_of(labels, is_letter) || count < 0 || (rank && count > 0 && ellipsis == std::string::npos)) {
    invalid_model("'{}' in the equation is not a letter for each axis", labels);
  }
  if (ellipsis != std::string::npos) labels.insert(ellipsis, std::string("76543210").substr(kMaxRank - count));
  return labels;
}

ValueIds convert_einsum(NodeContext& node) {
  constexpr std::size_t kMaxFactors = 64;
  std::string equation = node.take("equation", std::string());
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  const std::string inputs = equation.substr(0, arrow) + ",";
  if (std::ranges::count(inputs, ',') != std::ssize(node.stored_inputs) || node.stored_inputs.size() > kMaxFactors) {
    invalid_model("the equation '{}' does not fit {} inputs", equation, node.stored_inputs.size());
  }
  std::vector<Labelled> operands;
  std::string all;
  for (std::size_t start = 0; start < inputs.size(); start = inputs.find(',', start) + 1) {
    const Term term = node.input(operands.size());
    operands.push_back({term, spelled_out(inputs.substr(start, inputs.find(',', start) - start), term.rank())});
    all += operands.back().labels;
  }
  std::string implied = "...";  // and then the letters that occur once, in order
  for (char label = 'A'; label <= 'z'; ++label) implied.append(std::ranges::count(all, label) == 1 ? 1 : 0, label);
  const std::string result = spelled_out(arrow == std::string::npos ? implied : equation.substr(arrow + 2),
                                         std::nullopt, static_cast<int>(labels_that("01234567", true, all).size()));
  Labelled product = operands[0];
  for (std::size_t i = 1; i < operands.size(); ++i) {
    std::string needed = result;
    for (std::size_t later = i + 1; later < operands.size(); ++later) needed += operands[later].labels;
    product = contract(product, operands[i], needed);
  }
  product.keep_only(result);
  if (!std::ranges::is_permutation(product.labels, result))
    invalid_model("the result of '{}' has an unknown or repeated label", equation);
  product.arrange(result);
  return {product.term};
}

}  // namespace

ValueId add_gemm(NodeContext& node, Term a, Term b, ValueId c, ValueId output) {
  ir::Graph& graph = node.graph;
  if (b.rank() != 2) invalid_model("input 1 must be a matrix");
  const float alpha = node.take("alpha", 1.F);
  const float beta = node.take("beta", 1.F);
  const bool transpose_b = node.take_flag("transB");
  if (node.take_flag("transA")) a = transposed_matrix(a);
  if (beta == 0) c = kAbsent;
  const int64_t columns = b.value().shape[transpose_b ? 0 : 1];
  const bool is_bias = c != kAbsent && beta == 1 && columns != kFreeAxis &&
                       (graph[c].shape == Shape{columns} || (a.rank() > 1 && graph[c].shape == Shape{1, columns}));
  const ir::Attributes attributes = {{"transpose_b", transpose_b ? 1 : 0}};
  const bool floats = a.dtype() == DType::kFloat32;
  if (floats && alpha == 1 && (c == kAbsent || is_bias)) {
    return graph.add("MatMul", {a, b, is_bias ? graph.add_reshape(c, {columns}) : c}, attributes, output);
  }
  Term result = floats ? a.apply("MatMul", {b}, attributes) : a.times_matrix(transpose_b ? transposed_matrix(b) : b);
  if (alpha != 1) result = result * alpha;
  if (c != kAbsent) result = result + (beta == 1 ? node.term(c) : node.term(c) * beta);
  return output == kAbsent ? ValueId{result} : graph.add("Quantize", {result}, {}, output);
}

void add_product_converters(Converters& converters) {
  converters.insert({{"Einsum", convert_einsum},
                     {"Gemm", in_float32(convert_gemm)},
                     {"MatMul", [](NodeContext& node) { return ValueIds{node.input(0).times_matrix(node.input(1))}; }},
                     {"com.microsoft.FusedMatMul", in_float32(convert_fused_matmul)}});
}

}  // namespace tercel::onnx
