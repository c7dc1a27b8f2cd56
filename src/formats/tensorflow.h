// What the TFLite and OpenVINO importers share: mostly operators that both formats took over from TensorFlow.
//
// Parameters stay values wherever they can, so that those which follow from a shape follow a new shape too.
#pragma once

#include <limits>

#include "formats/importing.h"

namespace tercel {

inline constexpr int64_t kPastEnd = std::numeric_limits<int64_t>::max();
// The most steps of a loop that is written out as nodes.
inline constexpr int64_t kMaxUnrolled = 4096;

// The integers in a value that must be known now. `what` names it in the error.
Ints known_ints(const ir::Graph& graph, ir::ValueId value, std::string_view what);

// Adds a node whose `count` outputs are not quantized.
ir::ValueIds add_with_outputs(ir::Graph& graph, std::string_view type, ir::ValueIds inputs, ir::Attributes attributes,
                              int64_t count);

// A branch for an If. `import` adds its nodes to a graph whose inputs stand for `arguments`, and returns its outputs.
std::shared_ptr<const ir::Graph> import_branch(
    const ir::Graph& outer, const ir::ValueIds& arguments,
    const std::function<ir::ValueIds(ir::Graph&, const ir::ValueIds&)>& import);

// Bit i of each says how to read entry i of the begins, ends and strides.
struct SliceMasks {
  std::uint32_t from_start = 0;
  std::uint32_t to_end = 0;
  std::uint32_t ellipsis = 0;
  std::uint32_t new_axis = 0;
  std::uint32_t shrink_axis = 0;
};
// NumPy's indexing by slices.
ir::ValueId add_strided_slice(ir::Graph& graph, ir::ValueId x, ir::ValueId begins, ir::ValueId ends,
                              const Ints& strides, const SliceMasks& masks);
// Slices one axis.
ir::ValueId add_slice(ir::Graph& graph, ir::ValueId x, int64_t axis, int64_t start, int64_t end, int64_t step = 1);
ir::ValueId add_reversal(ir::Graph& graph, ir::ValueId x, const Ints& axes);
// One of the lengths may be -1, for the rest.
ir::ValueIds add_split(ir::Graph& graph, ir::ValueId x, int64_t axis, ir::ValueId lengths, int64_t count);
// The first `batch_axes` axes are common to data and indices.
ir::ValueId add_gather(ir::Graph& graph, ir::ValueId data, ir::ValueId indices, int64_t axis, int64_t batch_axes);
// An index outside the depth, a negative one too, switches nothing on.
ir::ValueId add_one_hot(ir::Graph& graph, ir::ValueId indices, ir::ValueId depth, ir::ValueId on, ir::ValueId off,
                        int64_t axis);

// `block` has an entry for each axis from the second on, or for the first few of them. Neither pads nor crops.
ir::ValueId add_space_to_batch(ir::Graph& graph, ir::ValueId x, const Ints& block);
ir::ValueId add_batch_to_space(ir::Graph& graph, ir::ValueId x, const Ints& block);

// Python's // and %.
ir::ValueId add_floor_division(ir::Graph& graph, ir::ValueId a, ir::ValueId b);
ir::ValueId add_floor_remainder(ir::Graph& graph, ir::ValueId a, ir::ValueId b);

// Swaps the last two axes, if there are two.
ir::ValueId add_matrix_transpose(ir::Graph& graph, ir::ValueId x);
// ReduceMin or ReduceMax of truth values: all or any.
ir::ValueId add_logical_reduction(ir::Graph& graph, std::string_view type, ir::ValueId x, ir::ValueId axes, bool keep);

}  // namespace tercel
