#include "backends/opencl/operators.h"

#include "graph/operators/reduction.h"
#include "graph/operators/resize.h"
#include "graph/operators/window.h"

namespace tercel::opencl {
namespace {

void add_pointwise(Builder& builder, const Chain& chain) {
  const ir::Node& node = *chain.front();
  const ir::Graph& graph = builder.graph();
  const Shape& shape = graph[node.output()].shape;
  if (node.is("Reinterpret") && chain.size() == 1 && builder.share(node.inputs[0], node.output())) return;
  const ir::ValueId from = node.inputs[node.op->binary && graph[node.inputs[0]].shape != shape ? 1 : 0];
  Kernel kernel = builder.broadcast(std::string(node.type()), from, shape);
  builder.append_node(kernel, node, from);
  builder.add(std::move(kernel), chain);
}

void add_copies(Builder& builder, const ir::Node& node) {
  const ir::Call call(builder.graph(), node);
  const bool alike = ir::stored_alike(call);
  const bool is_view = node.op->kind == ir::Kind::kView;
  if (is_view && alike && builder.share(node.inputs[0], node.output())) return;
  const ir::Copy whole{.shape = {element_count(call.shape())}, .source_strides = {1}, .target_strides = {1}};
  for (ir::Copy copy : is_view ? std::vector{whole} : node.op->copies(call)) {
    if (element_count(copy.shape) == 0) continue;
    // Channels are the axis that is dense in the output.
    const auto dense = std::ranges::find(copy.target_strides, 1) - copy.target_strides.begin();
    for (Ints* numbers : {&copy.shape, &copy.source_strides, &copy.target_strides}) {
      if (dense < std::ssize(*numbers))
        std::rotate(numbers->begin() + dense, numbers->begin() + dense + 1, numbers->end());
    }
    Kernel kernel = Builder::map("copy", copy.shape, copy.source_strides, copy.target_strides);
    Parameters& p = kernel.parameters;
    p.starts[0] = static_cast<int>(copy.source_offset);
    p.starts[1] = static_cast<int>(copy.target_offset);
    p.output = builder.place(node.outputs[copy.output]);
    if (!call.has(copy.input)) {
      p.input = builder.add_constant(ir::stored_zero(call.output(copy.output)));
    } else if (alike) {
      p.input = as_stored(builder.place(node.inputs[copy.input]));
    } else {
      p.input = builder.place(node.inputs[copy.input]);
      Builder::append_rounding(kernel, call.output(copy.output));
    }
    builder.add(std::move(kernel), node);
  }
}

void add_pool(Builder& builder, const Chain& chain) {
  const ir::Node& node = *chain.front();
  const ir::Call call(builder.graph(), node);
  const int64_t channels = call.shape().back();
  Kernel kernel(Program::kSlide, "pool", element_count(call.output().shape) / channels, channels);
  set_window(kernel, call);
  kernel.parameters.mode = node.is("MaxPool") ? kMaximum : kSum;
  const bool stored = node.is("MaxPool") && ir::stored_alike(call);
  const Place input = builder.place(node.inputs[0]);
  kernel.parameters.input = stored ? as_stored(input) : input;
  if (node.is("AveragePool")) {
    const ir::Window window = ir::window_of(call);
    const bool count_padding = node.attributes.flag("count_include_pad");
    std::vector<float> factors;
    for_each_index(ir::each(window, &ir::WindowAxis::output), [&](const Ints& at) {
      factors.push_back(1 / static_cast<float>(ir::averaged_taps(window[0], at[0], count_padding) *
                                               ir::averaged_taps(window[1], at[1], count_padding)));
    });
    builder.append_binary(kernel, Binary::kMul, factors, true);
  }
  if (!stored) Builder::append_rounding(kernel, call.output());
  builder.add(std::move(kernel), chain);
}

void add_reduction(Builder& builder, const Chain& chain) {
  const ir::Node& node = *chain.front();
  const ir::Call call(builder.graph(), node);
  const auto [outer, length, inner] = ir::split_at(call.shape(), ir::reduced_axes(call)).value();
  Kernel kernel(Program::kReduce, "reduce", outer, inner);
  Parameters& p = kernel.parameters;
  p.input = builder.place(node.inputs[0]);
  p.depth = static_cast<int>(length);
  p.slices = inner == 1 ? std::min(kPartialSums, p.depth) : 1;
  p.mode = node.is("ReduceMax") ? kMaximum : node.is("ReduceMin") ? kMinimum : kSum;
  if (node.is("ReduceMean")) builder.append_binary(kernel, Binary::kMul, {1 / static_cast<float>(length)});
  Builder::append_rounding(kernel, call.output());
  builder.add(std::move(kernel), chain);
}

// One axis after another, in the reference's order, with real numbers between them.
void add_resize(Builder& builder, const Chain& chain) {
  const ir::Node& node = *chain.front();
  const ir::Call call(builder.graph(), node);
  Shape shape = call.shape();
  Place input = builder.place(node.inputs[0]);
  std::optional<Kernel> kernel;
  for (int axis = call.rank(); axis-- > 0;) {
    const std::optional<ir::ResizeTaps> taps = ir::resize_taps(call, axis);
    if (!taps) continue;
    if (kernel) {
      input = kernel->parameters.output = builder.add_temporary(kFloats, element_count(shape));
      builder.add(*kernel, node);
    }
    const int64_t before = std::exchange(shape[axis], call.output().shape[axis]);
    Parameters& p = kernel
                        .emplace(Program::kResize, "resize", element_count(shape, 0, axis + 1),
                                 element_count(shape, axis + 1, call.rank()))
                        .parameters;
    p.input = input;
    p.y = {static_cast<int>(before), static_cast<int>(shape[axis])};
    p.depth = taps->count;
    p.table = builder.add_constant(make_tensor(taps->sources)).offset;
    p.weights = builder.add_constant(make_tensor(taps->weights));
  }
  if (!kernel) kernel.emplace(builder.broadcast("copy", node.inputs[0], shape)).parameters.input = input;
  Builder::append_rounding(*kernel, call.output());
  builder.add(*kernel, chain);
}

}  // namespace

void set_window(Kernel& kernel, const ir::Call& call) {
  const auto narrowed = [](const ir::WindowAxis& axis) {
    const auto narrow = [](int64_t number) { return static_cast<int>(number); };
    return WindowAxis{narrow(axis.input),  narrow(axis.output),   narrow(axis.kernel),
                      narrow(axis.stride), narrow(axis.dilation), narrow(axis.pad_before)};
  };
  const ir::Window window = ir::window_of(call);
  kernel.parameters.y = narrowed(window[0]);
  kernel.parameters.x = narrowed(window[1]);
}

void add_kernels(Builder& builder, const Chain& chain) {
  const ir::Node& node = *chain.front();
  if (node.op->copies || node.op->kind == ir::Kind::kView) {
    add_copies(builder, node);
    return;
  }
  const auto add = is_pointwise(node)             ? add_pointwise
                   : node.is("Conv")              ? add_convolution
                   : node.is("MatMul")            ? add_matmul
                   : node.is("Resize")            ? add_resize
                   : ir::is_window_operator(node) ? add_pool
                                                  : add_reduction;
  add(builder, chain);
}

}  // namespace tercel::opencl
