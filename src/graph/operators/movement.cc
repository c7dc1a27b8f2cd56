// Operators that only rearrange. Each is a list of strided copies.
#include "graph/operators/movement.h"

#include "graph/operators/families.h"
#include "graph/operators/window.h"

namespace tercel::ir {
namespace {

// The whole output, read from the first input with `strides`.
std::vector<Copy> read_with(const Shape& shape, Ints strides, int64_t offset = 0) {
  return {{.shape = shape,
           .source_offset = offset,
           .source_strides = std::move(strides),
           .target_strides = dense_strides(shape)}};
}

std::vector<Copy> transposed(const Shape& shape, const Ints& permutation) {
  return read_with(permute(shape, permutation), permute(dense_strides(shape), permutation));
}

Shape lengths_in(const Call& call, int input) {
  Shape lengths = call.ints(input);
  for (int64_t& length : lengths) {
    if (length != kUnknown && (length < 0 || length > kMaxElements))
      invalid_model("input {} holds the length {}", input, length);
    if (length == kUnknown) length = kFreeAxis;
  }
  return lengths;
}

Types infer_concat(const Call& call) {
  const int axis = call.axis(call.attributes().get<int64_t>("axis"));
  Shape shape = call.shape();
  for (int i = 1; i < call.input_count(); ++i) {
    call.expect_same_dtype(0, i);
    call.expect_rank(i, call.rank(), call.rank());
    for (int a = 0; a < call.rank(); ++a) {
      const int64_t length = call.shape(i)[a];
      if (a != axis) {
        shape[a] = same_length(shape[a], length, fmt::format("the inputs' lengths along axis {}", a));
      } else {
        shape[a] =
            shape[a] == kFreeAxis || length == kFreeAxis ? kFreeAxis : std::min(shape[a] + length, kMaxElements + 1);
      }
    }
  }
  return {{call.dtype(), shape}};
}

std::vector<Copy> concat_copies(const Call& call) {
  const Ints strides = dense_strides(call.output().shape);
  const int axis = call.axis(0);
  std::vector<Copy> copies;
  int64_t position = 0;
  for (int i = 0; i < call.input_count(); position += call.shape(i++)[axis]) {
    copies.push_back({i, 0, call.shape(i), 0, dense_strides(call.shape(i)), position * strides[axis], strides});
  }
  return copies;
}

Types infer_split(const Call& call) {
  const int axis = call.axis(0);
  const auto count = std::ssize(call.node().outputs);
  const int64_t total = call.shape()[axis];
  Shape lengths = lengths_in(call, 1);
  if (lengths.empty() && count > 0) {
    lengths.assign(count, total == kFreeAxis ? kFreeAxis : divide_up(total, count));
    if (total != kFreeAxis) lengths.back() = std::max<int64_t>(0, total - lengths.front() * (count - 1));
  }
  same_length(std::ssize(lengths), count, "the numbers of lengths and of outputs");
  Types types;
  int64_t sum = 0;
  for (const int64_t length : lengths) {
    types.push_back({call.dtype(), call.shape()});
    types.back().shape[axis] = length;
    sum += length;
  }
  if (is_static(lengths)) same_length(sum, total, "the parts' total length and the input's");
  return types;
}

std::vector<Copy> split_copies(const Call& call) {
  const Ints strides = dense_strides(call.shape());
  const int axis = call.axis(0);
  std::vector<Copy> copies;
  int64_t position = 0;
  for (int i = 0; i < std::ssize(call.node().outputs); position += call.output(i++).shape[axis]) {
    const Shape& shape = call.output(i).shape;
    copies.push_back({0, i, shape, position * strides[axis], strides, 0, dense_strides(shape)});
  }
  return copies;
}

Types infer_slice(const Call& call) {
  if (!call.knows_ints(3)) return {{call.dtype(), Shape(call.rank(), kFreeAxis)}};
  Shape shape;
  for (const SliceRange& range : slice_ranges(call)) shape.push_back(range.count);
  return {{call.dtype(), shape}};
}

std::vector<Copy> slice_copies(const Call& call) {
  const std::vector<SliceRange> ranges = slice_ranges(call);
  Ints strides = dense_strides(call.shape());
  int64_t offset = 0;
  for (int axis = 0; axis < call.rank(); ++axis) {
    offset += ranges[axis].first * strides[axis];
    strides[axis] *= ranges[axis].step;
  }
  return read_with(call.output().shape, strides, offset);
}

Types infer_tile(const Call& call) {
  Shape shape = lengths_in(call, 1);
  same_length(rank_of(shape), call.rank(), "the numbers of repeats and of axes");
  for (int axis = 0; axis < call.rank(); ++axis) shape[axis] = element_count(Shape{shape[axis], call.shape()[axis]});
  return {{call.dtype(), shape}};
}

std::vector<Copy> tile_copies(const Call& call) {
  const Ints repeats = call.ints(1);
  const Ints dense = dense_strides(call.shape());
  Shape shape;
  Ints strides;
  for (int axis = 0; axis < call.rank(); ++axis) {
    for (const auto& [length, stride] : {std::pair(repeats[axis], int64_t{0}), {call.shape()[axis], dense[axis]}}) {
      if (length == 1) continue;
      if (!shape.empty() && strides.back() == stride * length) {
        shape.back() *= length;
        strides.back() = stride;
      } else {
        shape.push_back(length);
        strides.push_back(stride);
      }
    }
  }
  return read_with(shape, strides);
}

enum class PadMode : std::uint8_t { kConstant, kEdge, kReflect, kSymmetric, kWrap };
PadMode pad_mode(const Call& call) {
  return call.attributes().choice<PadMode>("mode", {"constant", "edge", "reflect", "symmetric", "wrap"});
}

Types infer_pad(const Call& call) {
  call.expect_same_dtype(0, 2);
  if (call.has(2) && element_count(call.shape(2)) != 1) invalid_model("the value to pad with must be one number");
  const PadMode mode = pad_mode(call);
  if (!call.knows_ints(3)) return {{call.dtype(), Shape(call.rank(), kFreeAxis)}};
  const Ints amounts = pad_amounts(call);
  Shape shape = call.shape();
  for (int axis = 0; axis < call.rank(); ++axis) {
    const int64_t before = amounts[axis];
    const int64_t after = amounts[call.rank() + axis];
    if (shape[axis] == kFreeAxis || before == kUnknown || after == kUnknown) {
      shape[axis] = kFreeAxis;
      continue;
    }
    const int64_t kept = shape[axis] + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
    if ((mode == PadMode::kConstant ? shape[axis] + before + after : kept) < 0)
      invalid_model("it crops more than the {} elements of axis {}", shape[axis], axis);
    const int64_t most = mode == PadMode::kEdge && kept > 0 ? kMaxElements
                         : mode == PadMode::kReflect        ? kept - 1
                                                            : kept;
    if (mode != PadMode::kConstant && std::max(before, after) > std::max<int64_t>(most, 0)) {
      unsupported("in this mode, axis {} of length {} cannot be padded by {}", axis, kept, std::max(before, after));
    }
    shape[axis] += before + after;
  }
  return {{call.dtype(), shape}};
}

// Each axis cuts every block so far into a part before, a middle and a part after.
std::vector<Copy> pad_copies(const Call& call) {
  constexpr int kFillInput = 2;
  const PadMode mode = pad_mode(call);
  const Ints amounts = pad_amounts(call);
  std::vector<Copy> copies = read_with(call.output().shape, dense_strides(call.shape()));
  for (int axis = 0; axis < call.rank(); ++axis) {
    const int64_t before = amounts[axis];
    const int64_t after = amounts[call.rank() + axis];
    const int64_t first = std::max<int64_t>(-before, 0);
    const int64_t end = call.shape()[axis] + std::min<int64_t>(after, 0);
    const int64_t skip = mode == PadMode::kReflect ? 1 : 0;
    std::array<SliceRange, 3> parts = {
        {{first + before - 1 + skip, before, -1}, {first, end - first, 1}, {end - 1 - skip, after, -1}}};
    if (mode == PadMode::kConstant) {  // one side may crop into the other's padding
      const int64_t length = call.output().shape[axis];
      parts[0].count = std::min(before, length);
      parts[2].count = std::min(after, length);
    }
    if (mode == PadMode::kEdge) parts = {{{first, before, 0}, parts[1], {end - 1, after, 0}}};
    if (mode == PadMode::kWrap) parts = {{{end - before, before, 1}, parts[1], {first, after, 1}}};
    for (const Copy& whole : std::exchange(copies, {})) {
      if (whole.input == kFillInput) {
        copies.push_back(whole);
        continue;
      }
      int64_t position = 0;
      for (const SliceRange& part : parts) {
        if (part.count <= 0) continue;
        Copy& copy = copies.emplace_back(whole);
        copy.shape[axis] = part.count;
        copy.target_offset += std::exchange(position, position + part.count) * copy.target_strides[axis];
        copy.source_offset += part.first * copy.source_strides[axis];
        copy.source_strides[axis] *= part.step;
        if (mode == PadMode::kConstant && &part != &parts[1]) {
          copy = {kFillInput, 0, copy.shape, 0, Ints(call.rank()), copy.target_offset, copy.target_strides};
        }
      }
    }
  }
  return copies;
}

Types infer_block_shuffle(const Call& call) {
  call.expect_rank(0, 4, 4);
  const auto block = call.attributes().get<int64_t>("blocksize");
  if (block < 1 || block > 1024) invalid_model("the block size is {}", block);
  call.attributes().choice("mode", {"DCR", "CRD"});
  const int channel_axis = channels_last(call.node()) ? 3 : 1;
  Shape shape = call.shape();
  for (int axis = 1; axis < 4; ++axis) {
    const int64_t factor = axis == channel_axis ? block * block : block;
    const bool shrinks = (axis == channel_axis) == call.node().is("DepthToSpace");
    if (shape[axis] == kFreeAxis) continue;
    if (shrinks && shape[axis] % factor != 0)
      invalid_model("axis {} of {} is no multiple of {}", axis, describe(call.shape()), factor);
    shape[axis] = shrinks ? shape[axis] / factor : shape[axis] * factor;
  }
  return {{call.dtype(), shape}};
}

Operator movement(std::string_view name, int min_inputs, int max_inputs, std::vector<int> parameters,
                  std::vector<std::string_view> attributes, Types (*infer)(const Call&),
                  std::vector<Copy> (*copies)(const Call&)) {
  return {.name = name,
          .kind = Kind::kSelection,
          .min_inputs = min_inputs,
          .max_inputs = max_inputs,
          .parameters = std::move(parameters),
          .attributes = std::move(attributes),
          .infer = infer,
          .copies = copies};
}

}  // namespace

Ints permutation_of(const Call& transpose) {
  const Ints identity = identity_permutation(transpose.rank());
  Ints permutation = transpose.attributes().get("perm", Ints(identity.rbegin(), identity.rend()));
  if (!std::ranges::is_permutation(permutation, identity)) {
    invalid_model("[{}] is no permutation of {} axes", fmt::join(permutation, ", "), transpose.rank());
  }
  return permutation;
}

std::vector<SliceRange> slice_ranges(const Call& slice) {
  const Ints starts = slice.ints(1);
  const Ints ends = slice.ints(2);
  const Ints axes = slice.has(3) ? slice.axes(3, slice.rank()) : identity_permutation(rank_of(starts));
  const Ints steps = slice.has(4) ? slice.ints(4) : Ints(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size() ||
      rank_of(starts) > slice.rank()) {
    invalid_model("its starts, ends, axes and steps do not match each other and the shape {}", describe(slice.shape()));
  }
  std::vector<SliceRange> ranges;
  for (const int64_t length : slice.shape()) ranges.push_back({0, length, 1});
  for (std::size_t i = 0; i < axes.size(); ++i) {
    SliceRange& range = ranges[axes[i]];
    const int64_t length = range.count;
    if (steps[i] == 0) invalid_model("a step is 0");
    if (length == kFreeAxis || starts[i] == kUnknown || ends[i] == kUnknown || steps[i] == kUnknown) {
      range.count = kFreeAxis;
    } else if (length > 0) {
      const int64_t step = std::clamp(steps[i], -length, length);
      const int64_t back = step < 0 ? 1 : 0;
      const int64_t first = std::clamp<int64_t>(starts[i] < 0 ? starts[i] + length : starts[i], 0, length - back);
      const int64_t end = std::clamp(ends[i] < 0 ? ends[i] + length : ends[i], -back, length - back);
      range = {first, divide_up(std::max<int64_t>(step < 0 ? first - end : end - first, 0), std::abs(step)), step};
    }
  }
  return ranges;
}

Ints pad_amounts(const Call& pad) {
  const Ints given = pad.ints(1);
  const Ints axes = pad.has(3) ? pad.axes(3, pad.rank()) : identity_permutation(pad.rank());
  if (given.size() != 2 * axes.size()) invalid_model("there are {} pads for {} axes", given.size(), axes.size());
  Ints amounts(std::size_t{2} * pad.rank());
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (given[i] != kUnknown && (given[i] > kMaxElements || given[i] < -kMaxElements))
      invalid_model("a pad is {}", given[i]);
    amounts[i / axes.size() * pad.rank() + axes[i % axes.size()]] = given[i];
  }
  return amounts;
}

bool pads_with_zero(const Call& pad) {
  return pad_mode(pad) == PadMode::kConstant && (!pad.has(2) || (pad.contents(2) != nullptr && pad.scalar(2, 0) == 0));
}

BlockShuffle block_shuffle_of(const Call& call) {
  const bool to_space = call.node().is("DepthToSpace");
  const bool last = channels_last(call.node());
  const bool block_first = call.attributes().choice("mode", {"DCR", "CRD"}) == 0;
  const auto block = call.attributes().get<int64_t>("blocksize");
  const Shape deep = as_channels_last(to_space ? call.shape() : call.output().shape, last);
  // The six axes by name. y and x are positions inside a block.
  const std::map<char, int64_t> lengths = {
      {'n', deep[0]}, {'h', deep[1]}, {'w', deep[2]}, {'c', deep[3] / (block * block)}, {'y', block}, {'x', block}};
  const std::string depth = block_first ? "yxc" : "cyx";
  const std::string deep_order = last ? "nhw" + depth : "n" + depth + "hw";
  const std::string wide_order = last ? "nhywxc" : "nchywx";
  const std::string& from = to_space ? deep_order : wide_order;
  BlockShuffle shuffle;
  for (const char axis : from) shuffle.split.push_back(lengths.at(axis));
  for (const char axis : to_space ? wide_order : deep_order)
    shuffle.permutation.push_back(static_cast<int64_t>(from.find(axis)));
  return shuffle;
}

void define_movement(OperatorTable& table) {
  table.push_back(movement(
      "Transpose", 1, 1, {}, {"perm"},
      [](const Call& call) { return Types{{call.dtype(), permute(call.shape(), permutation_of(call))}}; },
      [](const Call& call) { return transposed(call.shape(), permutation_of(call)); }));
  table.push_back(movement(
      "Expand", 2, 2, {1}, {},
      [](const Call& call) { return Types{{call.dtype(), broadcast(call.shape(), lengths_in(call, 1))}}; },
      [](const Call& call) {
        return read_with(call.output().shape, broadcast_strides(call.shape(), call.output().shape));
      }));
  table.push_back(movement("Concat", 1, kAnyCount, {}, {"axis"}, infer_concat, concat_copies));
  table.push_back(movement("Split", 1, 2, {1}, {"axis", "num_outputs"}, infer_split, split_copies));
  table.push_back(movement("Slice", 3, 5, {1, 2, 3, 4}, {}, infer_slice, slice_copies));
  table.push_back(movement("Tile", 2, 2, {1}, {}, infer_tile, tile_copies));
  table.push_back(movement("Pad", 2, 4, {1, 3}, {"mode"}, infer_pad, pad_copies));
  for (const std::string_view name : {"DepthToSpace", "SpaceToDepth"}) {
    table.push_back(
        movement(name, 1, 1, {}, {"blocksize", "mode", "channels_last"}, infer_block_shuffle, [](const Call& call) {
          const auto [split, permutation] = block_shuffle_of(call);
          return transposed(split, permutation);
        }));
  }
}

}  // namespace tercel::ir
