// Products of 8-bit integers whose zero points may be known only as the model runs, as after DynamicQuantizeLinear.
//
// They run on the kernels for quantized values, with scales of 1 and a float32 result. That is exact up to 2^24, so a
// deeper sum is taken in parts. With constant weights, the data's zero point is moved out of the sum:
//   sum((x - zero) * w) = sum((x - middle) * w) + (middle - zero) * sum(w)
#include "base/tensor.h"
#include "formats/onnx/converter.h"

namespace tercel::onnx {
namespace {

constexpr int64_t kLargestExactFloat = 1 << 24;

class IntegerProduct {
 public:
  IntegerProduct(NodeContext& node, std::string_view type, Term x, Term w)
      : node_(node), type_(type), attributes_(node.take_all()), convolves_(type == "Conv"), x_(x), w_(w) {
    if (!is_8_bit(x.dtype()) || !is_8_bit(w.dtype())) invalid_model("its operands must be 8-bit integers");
    if (std::min(x.rank(), w.rank()) < (convolves_ ? 3 : 1)) invalid_model("its operands have too few axes");
    depth_axis_ = convolves_ ? 1 : std::max(w.rank() - 2, 0);
  }

  Term add(ValueId x_zero, ValueId w_zero) {
    const std::optional<Tensor> weights = node_.contents(w_);
    const std::optional<Tensor> zeros = w_zero == kAbsent ? make_scalar(0) : node_.contents(w_zero);
    const bool one_zero = x_zero == kAbsent || element_count(node_.graph[x_zero].shape) == 1;
    if (weights && zeros && one_zero && (convolves_ || w_.rank() == 2) && weights->size() > 0) {
      return with_constant_weights(x_zero, *weights, to_vector<std::int32_t>(*zeros));
    }
    const auto centre = [&](Term& operand, ValueId zero, int axis) {
      operand = operand.cast(DType::kInt16);
      if (zero == kAbsent) return;
      const Term offset = node_.term(zero).cast(DType::kInt16);
      operand = operand - (offset.rank() == 1 && operand.rank() > 1 ? offset.along(axis, operand.rank()) : offset);
    };
    centre(x_, x_zero, convolves_ ? 1 : -2);
    centre(w_, w_zero, convolves_ ? 0 : -1);
    const int64_t depth = w_.value().shape[depth_axis_];
    if (depth == kFreeAxis || taps() == kFreeAxis) unsupported("the depth of the sum must be fixed");
    const int64_t step = kLargestExactFloat / (255 * 255) / std::max<int64_t>(taps(), 1);
    if (step == 0) unsupported("its window is too large for an exact sum");
    Ints starts = {0};
    while (starts.back() + step < depth && starts.size() < ir::kMaxNodes) starts.push_back(starts.back() + step);
    return total(sums_from(starts, {{1}, {0}}, {{1}, {0}}));
  }

 private:
  int64_t taps() const { return convolves_ ? element_count(w_.value().shape, 2, w_.rank()) : 1; }

  Term with_constant_weights(ValueId x_zero, const Tensor& weights, const std::vector<std::int32_t>& zeros) {
    const Tensor filters = cast(convolves_ ? weights : transpose(weights, {1, 0}), DType::kInt16);
    const int64_t channels = filters.shape()[0];
    const int64_t depth = filters.shape()[1];
    const int64_t window = taps();
    if (zeros.size() != 1 && std::ssize(zeros) != channels)
      invalid_model("{} zero points do not fit {} channels", zeros.size(), channels);
    const std::span<const std::int16_t> numbers = filters.values<std::int16_t>();
    std::vector<float> tap_sums(channels * window);
    Ints sizes(channels);  // of each channel's weights in the present part
    Ints starts = {0};
    const int64_t most = kLargestExactFloat / 128;
    if (window * 255 > most) unsupported("its window is too large for an exact sum");
    for (int64_t d = 0, largest = 0; d < depth; ++d) {
      if (largest + window * 255 > most) {
        starts.push_back(d);
        std::ranges::fill(sizes, largest = 0);
      }
      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t tap = 0; tap < window; ++tap) {
          const int weight = numbers[(c * depth + d) * window + tap] - zeros[zeros.size() == 1 ? 0 : c];
          sizes[c] += std::abs(weight);
          tap_sums[c * window + tap] += static_cast<float>(weight);
        }
        largest = std::max(largest, sizes[c]);
      }
    }
    if (std::ssize(starts) > 128) unsupported("its sum is too deep for 32 bits");
    const std::int32_t middle = x_.dtype() == DType::kUint8 ? 128 : 0;
    const std::vector<Term> sums =
        sums_from(starts, {{1}, {middle}}, {std::vector<float>(zeros.size(), 1), zeros, convolves_ ? 0 : 1});
    const Term shift =
        middle -
        (x_zero == kAbsent ? node_.integer(0) : node_.term(x_zero).reshape({x_.ints({})})).cast(DType::kFloat32);
    const Term of_ones = product_with_ones(tap_sums, channels);
    if (sums.size() > 1) return total(sums) + shift.cast(DType::kInt32) * of_ones.cast(DType::kInt32);
    // Worked out with channels last, as the sums that it is added to will be.
    const Ints order = channels_last_permutation(of_ones.rank());
    const Term correction = (shift * of_ones.transpose(order)).transpose(inverse(order));

    const Term result = total({sums[0], correction});
    node_.notes.as_float[result] = sums[0] + correction;
    return result;
  }

  // The same for every position, but where a window reaches into padding.
  Term product_with_ones(const std::vector<float>& tap_sums, int64_t channels) const {
    if (!convolves_) return node_.term(node_.graph.add_constant(make_tensor(tap_sums)));
    Shape shape = w_.value().shape;
    shape[0] = channels;
    shape[1] = 1;
    const Term filters = node_.term(node_.graph.add_constant(make_tensor(tap_sums, shape)));
    const Ints pads = attributes_.get("pads", Ints{});
    if (!attributes_.get("auto_pad", std::string()).starts_with("SAME") &&
        std::ranges::count(pads, 0) == std::ssize(pads)) {
      return filters.reduce("ReduceSum", axes_between(2, w_.rank())).squeeze({1});
    }
    ir::Attributes ungrouped = attributes_;
    ungrouped.erase("group");
    return filters.number(1)
        .apply("Expand", {Term::concat({x_.ints({1, 1}), x_.lengths(2)})})
        .apply("Conv", {filters}, ungrouped);
  }

  // The float32 sums over the parts of the depth that begin at `starts`.
  std::vector<Term> sums_from(const Ints& starts, const Quantization& of_x, const Quantization& of_w) const {
    if (starts.size() > 1 && attributes_.integer("group", 1) != 1)
      unsupported("its groups are too deep for an exact sum");
    std::vector<Term> sums;
    for (std::size_t i = 0; i < starts.size(); ++i) {
      const auto part = [&](Term operand, int axis, const Quantization& quantization) {
        const int64_t end = i + 1 < starts.size() ? starts[i + 1] : kMaxElements;
        return as_quantized(node_.graph, starts.size() > 1 ? operand.slice(axis, starts[i], end) : operand,
                            quantization);
      };
      sums.push_back(node_.term(
          node_.graph.add(type_, {part(x_, convolves_ ? 1 : -1, of_x), part(w_, depth_axis_, of_w)}, attributes_)));
    }
    return sums;
  }

  static Term total(const std::vector<Term>& sums) {
    Term result = sums[0].cast(DType::kInt32);
    for (std::size_t i = 1; i < sums.size(); ++i) result = result + sums[i].cast(DType::kInt32);
    return result;
  }

  NodeContext& node_;
  std::string_view type_;
  ir::Attributes attributes_;
  bool convolves_;
  Term x_;
  Term w_;
  int depth_axis_ = 0;  // of the weights
};

}  // namespace

Term add_integer_product(NodeContext& node, std::string_view type, Term x, ValueId x_zero, Term w, ValueId w_zero) {
  return IntegerProduct(node, type, x, w).add(x_zero, w_zero);
}

}  // namespace tercel::onnx
