// Where each value lies, so that as few as possible need to be copied.
//
// A reshaped value is its source's memory. The inputs of a Concat are written straight into their parts of the output,
// and the outputs of a Split or Slice are read from their parts of the input. Such a part may have a pitch: its last
// axis is dense, and all other axes together have one stride. Only MatMul reads values with any other strides.
#pragma once

#include <vector>

#include "backends/cpu/plan.h"
#include "graph/operator.h"

namespace tercel::cpu {

// For each value, the nodes that read it.
using Readers = std::vector<std::vector<const ir::Node*>>;
Readers find_readers(const ir::Graph& graph);

struct Placement {
  std::vector<Buffer> buffers;    // first the graph's inputs, and then its outputs
  std::vector<Operand> operands;  // by value; those of constants are left unset
};

Placement place_values(const ir::Graph& graph, const Readers& readers);

// True if the node's output is its first input's bytes, in order.
bool is_reshape(const ir::Graph& graph, const ir::Node& node);

Operand dense_operand(int buffer, const ir::Value& value);

// The part of a value that is given by an offset and strides in elements, as if the value were dense.
// The value has a pitch, and each stride leads along one of its axes.
Operand part_of(const Operand& whole, const ir::Value& value, int64_t offset, Ints strides);

// True if both reach the same bytes in the same order.
bool same_place(const Operand& a, const Operand& b, const Shape& shape);

bool is_dense(const Operand& operand, const ir::Value& value);

}  // namespace tercel::cpu
