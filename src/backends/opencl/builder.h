// Turns a graph into a recipe: places its tensors, and gives each kernel the elementwise nodes behind it.
#pragma once

#include "backends/cpu/plan.h"
#include "backends/opencl/kernels/parameters.h"
#include "backends/opencl/plan.h"
#include "graph/operator.h"

namespace tercel::opencl {

// Nodes that make one kernel: the first, and elementwise ones that each read the result before them.
using Chain = std::vector<const ir::Node*>;

// A launch in the making. Until the end, a Place in the arena has the number of its buffer for an offset.
struct Kernel {
  Kernel(Program program, std::string name, int64_t rows, int64_t channels);
  void append(const Operation& operation) { parameters.operations[parameters.operation_count++] = operation; }

  Program program;
  Parameters parameters{};
  int64_t items;  // a quad each, unless it is set otherwise
  StepInfo info;
};

// True for a node that can be part of an epilogue.
bool is_pointwise(const ir::Node& node);

// A place that gives the stored numbers themselves.
inline Place as_stored(Place place) { return {place.in_arena, place.offset, place.type, 0, 1}; }

class Builder {
 public:
  Builder(const ir::Graph& graph, const Settings& settings);

  const ir::Graph& graph() const { return graph_; }
  // In an order in which each finds its operands ready.
  std::vector<Chain> chains() const;
  // The work items that it takes to keep the device busy.
  int64_t busy_items() const;

  Place place(ir::ValueId id);
  // Makes `output` another name for the memory of `input`, if both are stored in the same type.
  bool share(ir::ValueId input, ir::ValueId output);
  Place add_temporary(int type, int64_t count);
  Place add_constant(const Tensor& tensor);

  // A kernel that goes from one view to another. Strides count elements.
  static Kernel map(std::string name, const Shape& shape, const Ints& source_strides, const Ints& target_strides);
  // A kernel that reads the value as if it were broadcast to `shape`, and writes densely.
  Kernel broadcast(std::string name, ir::ValueId id, const Shape& shape);

  // Parts of an epilogue. `numbers` is a list with one for each channel, or for each row in turn, or a single one.
  void append_binary(Kernel& kernel, Binary function, const std::vector<float>& numbers, bool per_row = false);
  static void append_rounding(Kernel& kernel, const ir::Value& value, bool scaled = true);
  // `node`, where the kernel has the stored numbers of its input `from`.
  void append_node(Kernel& kernel, const ir::Node& node, ir::ValueId from);

  // Adds a kernel that has its output.
  void add(Kernel kernel, const ir::Node& node);
  // Adds one whose results are the stored numbers of the chain's first node, and gives it the rest of the chain.
  void add(Kernel kernel, const Chain& chain);

  Recipe finish();

 private:
  int type_of(ir::ValueId id) const;
  void check_size(int64_t bytes, std::string_view what) const;
  int add_bytes(const void* data, int64_t bytes);
  Operation operand_of(const Kernel& kernel, const ir::Node& node, ir::ValueId id);

  const ir::Graph& graph_;
  const Settings& settings_;
  std::vector<bool> halved_;
  std::vector<std::optional<Place>> places_;
  std::vector<cpu::Buffer> buffers_;
  std::vector<Kernel> kernels_;
  Recipe recipe_;
};

}  // namespace tercel::opencl
