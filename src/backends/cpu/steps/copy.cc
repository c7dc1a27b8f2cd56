// Operators that only rearrange, as far as placement has not made their copies needless.
#include "backends/cpu/steps/blocks.h"
#include "backends/cpu/steps/steps.h"
#include "graph/quantization.h"

namespace tercel::cpu {
namespace {

class CopyStep final : public Step {
 public:
  explicit CopyStep(const Machine& machine) : machine_(machine) { tiles_ = 0; }

  void add(const Operand& source, const Operand& target, const Shape& shape, std::size_t size) {
    if (element_count(shape) == 0 || same_place(source, target, shape)) return;
    LoopNest<2> nest(shape, {source.strides, target.strides});
    const auto step = static_cast<int64_t>(size);
    // A few dense elements move as one larger element.
    if (const int64_t bytes = nest.columns().length * step;
        nest.columns().strides == LoopNest<2>::Offsets{step, step} && (bytes == 2 || bytes == 4 || bytes == 8) &&
        nest.rows().length > 1) {
      size = bytes;
      nest.axes.pop_back();
      if (nest.axes.size() < 2) nest.axes.insert(nest.axes.begin(), LoopNest<2>::Axis{});
    }
    // For a transposition, the kernel wants rows to be the axis along which the source is dense.
    const auto dense =
        std::ranges::find(nest.axes, static_cast<int64_t>(size), [](const auto& axis) { return axis.strides[0]; });
    const bool transposes = dense < nest.axes.end() - 1;
    if (transposes) std::rotate(dense, dense + 1, nest.axes.end() - 1);
    // A channel shuffle is many tiny transpositions, which a kernel of its own takes at once.
    const auto whole = static_cast<int64_t>(size);
    const auto [half, ways] = std::pair(nest.rows(), nest.columns());
    const bool weaves = transposes && nest.axes.size() > 2 && (size == 1 || size == 4) && ways.length == 2 &&
                        ways.strides[1] == whole && half.strides[1] == 2 * whole && half.length * whole >= 16 &&
                        half.length < 1024;
    if (weaves) {
      nest.axes.pop_back();
      nest.axes.back() = {1, ways.strides};
    }
    const double cycles = (transposes ? 0.2 : 0.06) * static_cast<double>(size);
    cycles_ += cycles * static_cast<double>(element_count(shape) * step) / static_cast<double>(size);
    const ptrdiff_t woven = weaves ? half.length : 0;
    parts_.push_back(
        {source, target, size, woven, {machine_, nest, cycles * static_cast<double>(weaves ? 2 * woven : 1)}, tiles_});
    tiles_ += parts_.back().nest.tiles();
  }

  // Small copies are not worth a tile each.
  void finish() {
    pieces_ = Partition(tiles_, machine_.tiles_for(cycles_, tiles_));
    tiles_ = std::min(tiles_, pieces_.parts());
  }

  void run(int64_t tile, const Frame& frame) const override {
    const Span pieces = pieces_[tile];
    for (int64_t piece = pieces.first; piece < pieces.end(); ++piece) {
      const Part& part = *std::prev(std::ranges::upper_bound(parts_, piece, {}, &Part::first_piece));
      part.nest.for_each_piece(piece - part.first_piece, {frame[part.source], frame[part.target]},
                               [&](const auto& blocks, ptrdiff_t rows, ptrdiff_t columns) {
                                 const Kernels& kernels = machine_.kernels;
                                 if (part.woven == 0) {
                                   kernels.copy(blocks[0], blocks[1], rows, columns, part.size);
                                 } else {
                                   (part.size == 1 ? kernels.weave_bytes : kernels.weave_words)(blocks[0], blocks[1],
                                                                                                rows, part.woven);
                                 }
                               });
    }
  }

 private:
  struct Part {
    Operand source;
    Operand target;
    std::size_t size;
    ptrdiff_t woven;  // the length of each of two runs that make an element of the nest, or 0
    TiledNest<2> nest;
    int64_t first_piece;
  };

  Machine machine_;
  std::vector<Part> parts_;
  double cycles_ = 0;
  Partition pieces_;
};

}  // namespace

bool make_nothing(Planner& planner, const ir::Node& node) {
  const auto is_empty = [&](ir::ValueId id) { return planner.graph()[id].size_bytes() == 0; };
  return is_reshape(planner.graph(), node) || std::ranges::all_of(node.outputs, is_empty);
}

bool make_copy(Planner& planner, const ir::Node& node) {
  const ir::Call call = planner.call(node);
  if (!node.op->copies || !ir::parameters_known(call) || !ir::stored_alike(call)) return false;
  const std::size_t size = size_of(call.output().dtype);
  auto step = std::make_unique<CopyStep>(planner.machine());
  std::optional<Operand> zero;
  for (const ir::Copy& copy : node.op->copies(call)) {
    if (!call.has(copy.input) && !zero) zero = planner.add_constant(ir::stored_zero(call.output()));
    const Operand source = call.has(copy.input)
                               ? part_of(planner.place(node.inputs[copy.input]), call.value(copy.input),
                                         copy.source_offset, copy.source_strides)
                               : Operand{zero.value().buffer, 0, copy.source_strides};
    const ir::ValueId output = node.outputs[copy.output];
    // An output that is a view of the input may have any strides, and is written whole.
    if (copy.shape == call.output(copy.output).shape && same_place(source, planner.place(output), copy.shape)) continue;
    const Operand target =
        part_of(planner.place(output), call.output(copy.output), copy.target_offset, copy.target_strides);
    if (same_place(source, target, copy.shape)) continue;
    const int64_t bytes = element_count(copy.shape) * static_cast<int64_t>(size);
    step->add(planner.use(source, bytes), planner.use(target, bytes), copy.shape, size);
  }
  step->finish();
  planner.add(std::move(step), fmt::format("copy {}", node.type()), {&node});
  return true;
}

void add_output_copies(Planner& planner) {
  const ir::Graph& graph = planner.graph();
  auto step = std::make_unique<CopyStep>(planner.machine());
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    const ir::ValueId id = graph.outputs[i].value;
    const Operand target = planner.use_output_port(i);
    if (!same_place(planner.place(id), target, graph[id].shape))
      step->add(planner.use(id), target, graph[id].shape, size_of(graph[id].dtype));
  }
  step->finish();
  planner.add(std::move(step), "copy outputs", {});
}

}  // namespace tercel::cpu
