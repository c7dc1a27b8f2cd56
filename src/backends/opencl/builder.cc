#include "backends/opencl/builder.h"

#include <cstring>
#include <numeric>

#include "backends/cpu/lowering/lowering.h"
#include "graph/edits.h"
#include "graph/quantization.h"

namespace tercel::opencl {
namespace {

// A node takes four operations at most, and so does what a kernel does of its own.
constexpr std::size_t kLongestChain = kMostOperations / 4;

int64_t size_of_type(int type) { return type == kFloats ? 4 : type == kHalves ? 2 : 1; }

Place with_quantization(Place place, const ir::Value& value) {
  if (!value.quantization) return as_stored(place);
  place.zero = static_cast<float>(value.quantization->zero_point[0]);
  place.scale = value.quantization->scale[0];
  return place;
}

template <class Body>
void for_each_place_in_arena(Parameters& parameters, const Body& body) {
  std::vector<Place*> places = {&parameters.input, &parameters.weights, &parameters.output};
  for (Operation& operation : parameters.operations) places.push_back(&operation.operand);
  for (Place* place : places) {
    if (place->in_arena != 0) body(*place);
  }
}

}  // namespace

Kernel::Kernel(Program program, std::string name, int64_t rows, int64_t channels)
    : program(program), items(rows * divide_up(channels, 4)), info{.kernel = std::move(name)} {
  parameters.rows = static_cast<int>(rows);
  parameters.channels = static_cast<int>(channels);
  parameters.table = -1;
}

bool is_pointwise(const ir::Node& node) {
  return node.op->unary || node.op->binary || node.is("Cast") || node.is("Reinterpret") || cpu::table_of(node);
}

Builder::Builder(const ir::Graph& graph, const Settings& settings)
    : graph_(graph), settings_(settings), places_(graph.values.size()) {
  ir::ValueIds products;
  for (const ir::Node& node : graph.nodes) {
    if (settings.halves && node.op->macs && !graph[node.inputs[0]].quantization) products.push_back(node.output());
  }
  halved_ = ir::find_dependents(graph, products);
  for (const ir::Port& port : graph.outputs) halved_[port.value] = false;
  for (const ir::Port& port : graph.inputs) buffers_[place(port.value).offset].first_step = 0;
}

std::vector<Chain> Builder::chains() const {
  const std::vector<int> uses = count_uses(graph_);
  std::vector<Chain> chains;                // at the position of their last nodes
  std::map<ir::ValueId, std::size_t> open;  // the results that a node may be added behind
  for (const ir::Node& node : graph_.nodes) {
    Chain chain;
    for (const ir::ValueId id : is_pointwise(node) ? node.inputs : ir::ValueIds()) {
      if (chain.empty() && open.contains(id) && graph_[id].shape == graph_[node.output()].shape)
        chain = std::exchange(chains[open[id]], {});
    }
    chain.push_back(&node);
    if (uses[node.output()] == 1 && !node.op->copies && node.op->kind != ir::Kind::kView &&
        chain.size() < kLongestChain)
      open[node.output()] = chains.size();
    chains.push_back(std::move(chain));
  }
  std::erase(chains, Chain());
  return chains;
}

int64_t Builder::busy_items() const {
  constexpr int64_t kItemsPerUnit = 512;
  return settings_.devices[0]->compute_units() * kItemsPerUnit;
}

int Builder::type_of(ir::ValueId id) const {
  if (graph_[id].dtype == DType::kFloat32) return halved_[id] ? kHalves : kFloats;
  return graph_[id].dtype == DType::kUint8 ? kUnsignedBytes : kSignedBytes;
}

Place Builder::place(ir::ValueId id) {
  const ir::Value& value = graph_[id];
  std::optional<Place>& place = places_[id];
  if (!place) {
    place = with_quantization(
        value.constant ? add_constant(*value.constant) : add_temporary(type_of(id), element_count(value.shape)), value);
  }
  return *place;
}

bool Builder::share(ir::ValueId input, ir::ValueId output) {
  if (type_of(input) != type_of(output) || graph_[input].constant) return false;
  places_[output] = with_quantization(place(input), graph_[output]);
  return true;
}

void Builder::check_size(int64_t bytes, std::string_view what) const {
  for (const auto& device : settings_.devices) {
    if (bytes <= device->largest_buffer()) continue;
    fail(ErrorKind::kLimit, "{} need {} bytes or more, and {} allows {}; use a smaller model or input", what, bytes,
         device->name(), device->largest_buffer());
  }
}

Place Builder::add_temporary(int type, int64_t count) {
  check_size(count * size_of_type(type), "the tensors");
  buffers_.push_back({cpu::Buffer::Kind::kArena, count * size_of_type(type)});
  return {1, static_cast<int>(buffers_.size() - 1), type, 0, 1};
}

int Builder::add_bytes(const void* data, int64_t bytes) {
  const int64_t offset = std::ssize(recipe_.constants);
  const int64_t end = round_up<int64_t>(offset + bytes, kAlignment);
  check_size(end, "the weights");
  recipe_.constants.resize(end);
  std::memcpy(&recipe_.constants[offset], data, bytes);
  return static_cast<int>(offset);
}

Place Builder::add_constant(const Tensor& tensor) {
  const int type = tensor.dtype() == DType::kFloat16 ? kHalves
                   : tensor.dtype() == DType::kUint8 ? kUnsignedBytes
                   : tensor.dtype() == DType::kInt8  ? kSignedBytes
                                                     : kFloats;
  return {0, add_bytes(tensor.data(), static_cast<int64_t>(tensor.size_bytes())), type, 0, 1};
}

Kernel Builder::map(std::string name, const Shape& shape, const Ints& source_strides, const Ints& target_strides) {
  // The last axis stays the channels. Of the others, those that both views walk as one are joined.
  const int64_t channels = shape.empty() ? 1 : shape.back();
  Kernel kernel(Program::kMap, std::move(name), element_count(shape) / channels, channels);
  Parameters& p = kernel.parameters;
  for (int axis = rank_of(shape); axis-- > 0;) {
    const auto continues = [&](int view, const Ints& strides) {
      return strides[axis] == int64_t{p.strides[view][p.rank - 1]} * p.shape[p.rank - 1];
    };
    if (p.rank > 0 && shape[axis] == 1) continue;
    if (p.rank > 1 && continues(0, source_strides) && continues(1, target_strides)) {
      p.shape[p.rank - 1] *= static_cast<int>(shape[axis]);
      continue;
    }
    p.shape[p.rank] = static_cast<int>(shape[axis]);
    p.strides[0][p.rank] = static_cast<int>(source_strides[axis]);
    p.strides[1][p.rank++] = static_cast<int>(target_strides[axis]);
  }
  return kernel;
}

Kernel Builder::broadcast(std::string name, ir::ValueId id, const Shape& shape) {
  Kernel kernel = map(std::move(name), shape, broadcast_strides(graph_[id].shape, shape), dense_strides(shape));
  kernel.parameters.input = as_stored(place(id));
  return kernel;
}

void Builder::append_binary(Kernel& kernel, Binary function, const std::vector<float>& numbers, bool per_row) {
  kernel.append({.kind = kBinary,
                 .function = static_cast<int>(function),
                 .operand = add_constant(make_tensor(numbers)),
                 .divisor = 1,
                 .modulus = per_row ? static_cast<int>(numbers.size()) : 1,
                 .pitch = 1,
                 .step = per_row || numbers.size() == 1 ? 0 : 1});
}

void Builder::append_rounding(Kernel& kernel, const ir::Value& value, bool scaled) {
  if (!value.quantization) return;
  Place rounding = with_quantization({}, value);
  rounding.scale = scaled ? 1 / rounding.scale : 1;
  const IntegerRange range = range_of(value.dtype);
  kernel.append({.kind = kWrite,
                 .alpha = static_cast<float>(range.lowest),
                 .beta = static_cast<float>(range.highest),
                 .operand = rounding});
}

// An operand can be read where it lies if it has all of the channels or none, and one run of the rows' axes.
Operation Builder::operand_of(const Kernel& kernel, const ir::Node& node, ir::ValueId id) {
  const Shape& shape = graph_[node.output()].shape;
  const Ints strides = broadcast_strides(graph_[id].shape, shape);
  const int channels = kernel.parameters.channels;
  int64_t inner = 1;  // the output's elements, along the axes so far
  int64_t kept = 1;   // the operand's, along those of them that are channels
  int64_t divisor = 1;
  int64_t modulus = 1;
  bool fits = true;
  for (int axis = rank_of(shape); axis-- > 0; inner *= shape[axis]) {
    if (shape[axis] == 1 || strides[axis] == 0) continue;
    if (inner < channels) {
      kept *= shape[axis];
      continue;
    }
    if (modulus == 1) divisor = inner / channels;
    fits = fits && divisor * modulus == inner / channels;
    modulus *= shape[axis];
  }
  if (fits && (kept == 1 || kept == channels)) {
    return {.operand = place(id),
            .divisor = static_cast<int>(divisor),
            .modulus = modulus == kernel.parameters.rows ? 0 : static_cast<int>(modulus),
            .pitch = static_cast<int>(kept),
            .step = kept == 1 ? 0 : 1};
  }
  Kernel expansion = broadcast("copy", id, shape);
  const Place expanded = expansion.parameters.output = add_temporary(type_of(id), element_count(shape));
  add(std::move(expansion), node);
  return {.operand = with_quantization(expanded, graph_[id]), .pitch = channels, .step = 1};
}

void Builder::append_node(Kernel& kernel, const ir::Node& node, ir::ValueId from) {
  const ir::Value& output = graph_[node.output()];
  std::optional<cpu::ByteTable> table = cpu::table_of(node);
  if (node.is("Reinterpret")) {
    if (graph_[from].dtype == output.dtype) return;
    table.emplace();
    std::iota(table->begin(), table->end(), 0);
  }
  if (table) {
    const Tensor entries = copy_of({table->data(), output.dtype, {std::ssize(*table)}});
    kernel.append({.kind = kTable, .operand = add_constant(cast(entries, DType::kFloat32))});
    return;
  }
  if (graph_[from].quantization) kernel.append({.kind = kRead, .operand = with_quantization({}, graph_[from])});
  if (node.op->binary) {
    const bool first = node.inputs[0] == from;
    Operation operation = operand_of(kernel, node, node.inputs[first ? 1 : 0]);
    operation.kind = first ? kBinary : kBinaryReversed;
    operation.function = static_cast<int>(*node.op->binary);
    kernel.append(operation);
  } else if (node.op->unary) {
    const auto [kind, alpha, beta] = node.op->unary({graph_, node});
    if (kind != Unary::kIdentity) kernel.append({kUnary, static_cast<int>(kind), alpha, beta});
  }
  const bool divides = output.quantization && node.attributes.flag("divide");
  if (divides) append_binary(kernel, Binary::kDiv, output.quantization->scale);
  append_rounding(kernel, output, !divides);
}

void Builder::add(Kernel kernel, const ir::Node& node) {
  const int step = static_cast<int>(kernels_.size());
  for_each_place_in_arena(kernel.parameters, [&](const Place& place) {
    cpu::Buffer& buffer = buffers_[place.offset];
    if (buffer.first_step < 0) buffer.first_step = step;
    buffer.last_step = step;
    kernel.info.bytes += buffer.bytes;
  });
  kernel.info.name = node.name;
  kernel.info.tiles = divide_up<int64_t>(kernel.items, kGroupSize);
  kernels_.push_back(std::move(kernel));
}

void Builder::add(Kernel kernel, const Chain& chain) {
  for (std::size_t i = 1; i < chain.size(); ++i) {
    append_node(kernel, *chain[i], chain[i - 1]->output());
    kernel.info.kernel += fmt::format("+{}", chain[i]->type());
  }
  kernel.parameters.output = place(chain.back()->output());
  add(std::move(kernel), *chain.front());
}

Recipe Builder::finish() {
  for (cpu::Buffer& buffer : buffers_) buffer.last_step = std::max(buffer.last_step, buffer.first_step);
  for (const ir::Port& port : graph_.outputs)
    buffers_[place(port.value).offset].last_step = static_cast<int>(kernels_.size());
  recipe_.info.working_bytes = cpu::lay_out_arena(buffers_);
  check_size(recipe_.info.working_bytes, "the tensors");
  const auto region = [&](const ir::Port& port) {
    return Region{buffers_[place(port.value).offset].position, graph_[port.value].size_bytes()};
  };
  std::ranges::transform(graph_.inputs, std::back_inserter(recipe_.inputs), region);
  std::ranges::transform(graph_.outputs, std::back_inserter(recipe_.outputs), region);
  for (Kernel& kernel : kernels_) {
    for_each_place_in_arena(kernel.parameters,
                            [&](Place& place) { place.offset = static_cast<int>(buffers_[place.offset].position); });
    recipe_.launches.push_back({kernel.program, add_bytes(&kernel.parameters, sizeof(Parameters)), kernel.items});
    recipe_.info.steps.push_back(std::move(kernel.info));
  }
  if (recipe_.constants.empty()) recipe_.constants.resize(kAlignment);  // OpenCL has no empty buffers
  recipe_.info.weight_bytes = std::ssize(recipe_.constants);
  return std::move(recipe_);
}

}  // namespace tercel::opencl
