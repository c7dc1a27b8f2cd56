// A chain of elementwise operators, with NumPy's broadcasting.
#include "backends/cpu/steps/blocks.h"
#include "backends/cpu/steps/chain.h"
#include "backends/cpu/steps/steps.h"

namespace tercel::cpu {
namespace {

// The output, the input, and the other operands.
constexpr std::size_t kChainOperands = 2 + kMaxOthers;

class ElementwiseStep final : public Step {
 public:
  ElementwiseStep(Planner& planner, ir::ValueId input, const Followers& followers)
      : chain_(planner.kernels(), followers.links),
        nest_(planner.machine(), make_nest(planner, input, followers),
              chain_.cycles() + kMemoryCycles * 2 * static_cast<double>(size_of(planner.graph()[input].dtype))) {
    tiles_ = nest_.tiles();
  }

  void run(int64_t tile, const Frame& frame) const override {
    std::array<byte*, kChainOperands> bases{};
    for (std::size_t n = 0; n < operands_.size(); ++n) bases[n] = frame[operands_[n]];
    nest_.for_each_piece(tile, bases, [&](const auto& blocks, ptrdiff_t rows, ptrdiff_t columns) {
      std::array<ConstBlock, kMaxOthers> others;
      std::copy(blocks.begin() + 2, blocks.end(), others.begin());
      chain_.run(blocks[1], blocks[0], others.data(), rows, columns);
    });
  }

 private:
  LoopNest<kChainOperands> make_nest(Planner& planner, ir::ValueId input, const Followers& followers) {
    const ir::Graph& graph = planner.graph();
    ir::ValueIds ids = {followers.output, input};
    for (const Link& link : followers.links) {
      if (link.other != ir::kAbsent) ids.push_back(link.other);
    }
    const Shape& shape = graph[followers.output].shape;
    std::array<Ints, kChainOperands> strides;
    strides.fill(Ints(shape.size()));
    for (std::size_t n = 0; n < ids.size(); ++n) {
      const ir::Value& value = graph[ids[n]];
      operands_.push_back(planner.use(ids[n]));
      if (n > 0) planner.may_overwrite(ids[n], followers.output);
      for (int axis = 1; axis <= value.rank(); ++axis)
        strides[n].end()[-axis] = value.shape.end()[-axis] == 1 ? 0 : operands_[n].strides.end()[-axis];
    }

    // Kernels want dense columns, which a last axis of 1 and a pitch do not give.
    LoopNest<kChainOperands> nest(shape, strides);
    LoopNest<kChainOperands>::Axis single;
    bool dense = true;
    for (std::size_t n = 0; n < ids.size(); ++n) {
      single.strides[n] = static_cast<int64_t>(size_of(graph[ids[n]].dtype));
      dense &= nest.columns().strides[n] == single.strides[n] ||
               (n > 0 && nest.columns().strides[n] == 0 && nest.columns().length > 1);
    }
    if (!dense) nest.axes.push_back(single);
    return nest;
  }

  std::vector<Operand> operands_;
  Chain chain_;
  TiledNest<kChainOperands> nest_;
};

}  // namespace

bool make_elementwise(Planner& planner, const ir::Node& node) {
  // The larger operand comes down the chain.
  const auto count = [&](int input) { return element_count(planner.graph()[node.inputs[input]].shape); };
  const ir::ValueId flowing = node.input(node.op->binary && count(1) > count(0) ? 1 : 0);
  const std::optional<Link> first = link_for(planner, node, flowing);
  if (!first) return false;
  Followers followers = followers_of(planner, node.output(), Follow::kSameShape);
  followers.links.insert(followers.links.begin(), *first);
  followers.nodes.insert(followers.nodes.begin(), &node);
  planner.add(std::make_unique<ElementwiseStep>(planner, flowing, followers), suffix_for(followers.links).substr(1),
              followers.nodes);
  return true;
}

}  // namespace tercel::cpu
