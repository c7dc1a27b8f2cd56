// Operators on pictures that are composed from others.
#include "formats/onnx/converter.h"

namespace tercel::onnx {
namespace {

ValueIds convert_global_pool(NodeContext& node) {
  return {
      node.input(0).reduce(node.type == "GlobalMaxPool" ? "ReduceMax" : "ReduceMean", axes_between(2, node.rank()))};
}

ValueIds convert_lp_pool(NodeContext& node) {
  const auto p = static_cast<double>(node.take_integer("p", 2));
  const Term x = node.input(0);
  const Term powers = x.apply("Abs").apply("Pow", {x.number(p)});
  const Term sums = node.type == "LpPool" ? powers.apply("SumPool", {}, node.take_all())
                                          : powers.reduce("ReduceSum", axes_between(2, x.rank()));
  return {sums.apply("Pow", {x.number(1 / p)})};
}

// The pads before and after each of `count` axes, as two lists.
std::pair<Term, Term> take_pads(NodeContext& node, int count) {
  const Term pads = node.input(0).ints(node.take_list("pads", std::size_t{2} * count, 0));
  return {pads.slice(0, 0, count), pads.slice(0, count, kMaxElements)};
}

ValueIds convert_max_unpool(NodeContext& node) {
  const Term x = node.input(0);
  const int count = std::max(x.rank() - 2, 0);
  const auto [before, after] = take_pads(node, count);
  const Term kernel = x.ints(node.take_list("kernel_shape", count, 0));
  const Term strides = x.ints(node.take_list("strides", count, 1));
  const Term shape = node.has(2)
                         ? node.input(2)
                         : Term::concat({x.lengths(0, 2), (x.lengths(2) - 1) * strides + kernel - before - after});
  const Term zeros = x.number(0).apply("Expand", {shape.product()});
  return {zeros.apply("ScatterElements", {node.input(1).flatten(), x.flatten()}).reshape({shape})};
}

// Adds each block into a padded picture, and crops that.
ValueIds convert_columns_to_image(NodeContext& node) {
  const Term x = node.input(0);
  const Term block = node.input(2);
  const int64_t length = element_count(block.value().shape);
  if (length < 1 || length > kMaxRank / 2) unsupported("only 1 to {} spatial axes are supported", kMaxRank / 2);
  const auto count = static_cast<int>(length);
  const auto [before, after] = take_pads(node, count);
  const Ints strides = node.take_list("strides", count, 1);
  const Ints dilations = node.take_list("dilations", count, 1);
  const Term padded = node.input(1) + before + after;
  Term pixels = node.integer(0);  // [taps..., positions...]
  for (int axis = 0; axis < count; ++axis) {
    const Term taps = block.at(axis).range() * dilations[axis];
    const Term end = padded.at(axis) - (block.at(axis) - 1) * dilations[axis];
    const Term origins = node.integer(0).apply("Range", {end, node.integer(strides[axis])});
    pixels = pixels * padded.at(axis) + taps.along(axis, 2 * count);
    pixels = pixels + origins.along(count + axis, 2 * count);
  }
  const Term planes = Term::concat({x.length(0), x.length(1) / block.product()});
  const Term updates = x.reshape({planes, block.product() * x.length(2)});
  const Term zeros = x.number(0).apply("Expand", {Term::concat({planes, padded.product()})});
  const Term sums = zeros.apply("ScatterElements", {pixels.flatten().apply("Expand", {updates.lengths()}), updates},
                                {{"axis", 2}, {"reduction", "add"}});
  return {sums.reshape({planes, padded})
              .apply("Pad", {Term::concat({before, after}).apply("Neg"), kAbsent, x.ints(axes_between(2, 2 + count))})};
}

ValueIds convert_center_crop_pad(NodeContext& node) {
  const Term x = node.input(0);
  const Term axes = x.ints(node.take("axes", identity_permutation(x.rank())));
  const Term growth = node.input(1).cast(DType::kInt64) - x.lengths().apply("Gather", {axes});
  const Term before = growth / 2;
  return {x.apply("Pad", {Term::concat({before, growth - before}), kAbsent, axes})};
}

ValueIds convert_affine_grid(NodeContext& node) {
  const Term theta = node.input(0);
  const int64_t length = element_count(node.input(1).value().shape);
  if (length != 4 && length != 5) unsupported("the size must be 4 or 5 numbers");
  const int count = static_cast<int>(length) - 2;
  const bool align_corners = node.take_flag("align_corners");
  const auto column = [&](int index) { return theta.at(index, 2).unsqueeze(axes_between(1, 1 + count)); };
  Term grid = column(count);
  for (int axis = 0; axis < count; ++axis) {
    const Term size = node.input(1).at(2 + axis);
    const Term span = size.cast(theta.dtype()) - 1;
    const Term coordinates = (size.range().cast(theta.dtype()) * 2 - span) /
                             (align_corners ? span.apply("Max", {span.number(1)}) : span + 1);
    const Term spread = coordinates.along(1 + axis, count + 2);
    grid = grid + spread * column(count - 1 - axis);
  }
  return {grid};
}

// Gathers each deformed window into a row, and convolves the rows with the filters, each laid out as a row.
ValueIds convert_deformable_convolution(NodeContext& node) {
  const Term x = node.input(0);
  const Term weights = node.input(1);
  if (x.rank() < 3 || weights.rank() != x.rank())
    invalid_model("data and weights must have the same three or more axes");
  const Term taps = weights.lengths(2).product();
  const Term groups = x.ints({node.attributes.integer("offset_group", 1)});
  const auto by_position = [&](std::size_t index, const Ints& last_axes) {
    const Term given = node.input(index);
    return given.transpose(channels_last_permutation(given.rank()))
        .reshape({given.length(0), given.lengths(2), groups, taps, x.ints(last_axes)});
  };
  const Term offsets = by_position(2, {x.rank() - 2});
  const ValueId mask = node.has(4) ? ValueId{by_position(4, {})} : kAbsent;
  const ir::Attributes grouping = {{"group", node.take_integer("group", 1)}};
  node.attributes.set("kernel_shape", Ints(weights.value().shape.begin() + 2, weights.value().shape.end()));
  const Term positions = node.input(2).lengths(2);
  const Term rows = x.apply("DeformedWindows", {offsets, mask}, node.take_all())
                        .reshape({x.length(0), positions.product(), taps, x.length(1)})
                        .transpose({0, 3, 1, 2});
  const Term filters = weights.reshape({weights.lengths(0, 2), x.ints({1}), taps});
  return {rows.apply("Conv", {filters, node.optional_input(3)}, grouping)
              .reshape({x.length(0), weights.length(0), positions})};
}

// What ONNX Runtime saves as an optimized model: an activation, after a sum with an optional fourth input.
ValueIds convert_fused_convolution(NodeContext& node) {
  const std::string activation = node.take("activation", std::string("Identity"));
  const auto parameters = node.take("activation_params", std::vector<float>{});
  Term result = node.input(0).apply("Conv", {node.input(1), node.optional_input(2)}, node.take_all());
  if (node.has(3)) result = result + node.input(3);
  ValueIds bounds;
  ir::Attributes settings;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (activation == "Clip") {
      bounds.push_back(result.number(parameters[i]));
    } else {
      settings.set(i == 0 ? "alpha" : "beta", parameters[i]);
    }
  }
  return {result.apply(activation, bounds, settings)};
}

}  // namespace

void add_spatial_converters(Converters& converters) {
  converters.insert({{"AffineGrid", in_float32(convert_affine_grid)},
                     {"CenterCropPad", convert_center_crop_pad},
                     {"Col2Im", convert_columns_to_image},
                     {"DeformConv", convert_deformable_convolution},
                     {"GlobalAveragePool", convert_global_pool},
                     {"GlobalLpPool", in_float32(convert_lp_pool)},
                     {"GlobalMaxPool", convert_global_pool},
                     {"LpPool", in_float32(convert_lp_pool)},
                     {"MaxUnpool", convert_max_unpool},
                     {"com.microsoft.FusedConv", in_float32(convert_fused_convolution)}});
}

}  // namespace tercel::onnx
