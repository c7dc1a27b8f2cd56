// A float graph, with what each node could do on integers.
//
// Each channel of an activation may have a step of its own, although kernels know one scale for a tensor: the
// convolution that writes it divides by a factor for each channel, and the one that reads it has those factors in its
// weights. This is cross-layer equalization, carried through every operator that a positive factor can pass.
#pragma once

#include <map>

#include "graph/operators/window.h"
#include "quantize/noise.h"

namespace tercel::quantizer {

enum class Role : std::uint8_t {
  kFloat,      // works only on real numbers
  kProduct,    // has constant weights
  kMove,       // only picks among the numbers that it is given
  kClamp,      // Relu or Clip
  kScaleFree,  // a factor on all of its operands comes out in the result: Add, LeakyRelu, AveragePool
  kGate,       // Mul, whose larger operand's factors come out in the result
  kTable,      // another activation, which needs one step for all channels
};

// A product's weights are seen as [outputs, channels of a group, taps...].
struct Product {
  Ints order;  // takes the weights' own axes to those
  int input_axis = 0;
  int output_axis = 0;
  int64_t outputs = 0;
  int64_t depth = 0;
  int64_t taps = 1;
  int64_t groups = 1;
  ir::Window window;  // of a Conv

  int64_t columns() const { return depth * taps; }
  int64_t first_channel_of(int64_t output) const { return output / (outputs / groups) * depth; }
};

// A channel of a value, counted through all values.
using Lane = int;

struct NetworkNode {
  Role role = Role::kFloat;
  ir::ValueIds operands;                    // the inputs that would be integers
  std::vector<std::pair<Lane, Lane>> ties;  // the channels that must then have the same factor
  Product product;
};

struct NetworkValue {
  int axis = kNoAxis;
  int channels = 1;
  Lane first_lane = 0;
  int producer = -1;
  std::vector<int> readers;
  bool is_output = false;
};

struct Network {
  // `shapes` are those of a sample.
  Network(ir::Graph graph, const std::map<std::string, Shape>& shapes);

  ir::Call call(std::size_t node) const { return {sized, sized.nodes[node]}; }
  int64_t elements(ir::ValueId id) const { return std::max<int64_t>(element_count(sized[id].shape), 0); }
  int64_t macs(std::size_t node) const;
  // The node that alone reads the value, if it has that role.
  const ir::Node* sole_reader(ir::ValueId id, Role role) const;

  ir::Graph graph;
  ir::Graph sized;  // the same, with lengths for the free axes
  std::vector<NetworkNode> nodes;
  std::vector<NetworkValue> values;
  Lane lanes = 0;
};

}  // namespace tercel::quantizer
