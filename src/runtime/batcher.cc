// A file does not say that its first axis is a batch, whose items are independent. Two things have to show it: every
// tensor that is computed from the data doubles along one axis when the batch does, and a batch of two unlike items
// gives what each gives alone.
#include "runtime/batcher.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "base/log.h"
#include "base/noise.h"
#include "base/tensor.h"
#include "graph/edits.h"

namespace tercel::runtime {
namespace {

// The one axis along which `pair` is twice `single`, or -1.
int doubled_axis(const Shape& single, Shape pair) {
  if (single.size() != pair.size()) return -1;
  const auto axis = static_cast<int>(std::ranges::mismatch(single, pair).in1 - single.begin());
  if (axis == rank_of(single) || pair[axis] != 2 * single[axis]) return -1;
  pair[axis] = single[axis];
  return pair == single ? axis : -1;
}

void check_shapes_double(const ir::Graph& single, const ir::Graph& pair) {
  std::vector<bool> holds_data(single.values.size());
  for (const ir::Port& port : single.inputs) holds_data[port.value] = true;
  for (const ir::Node& node : single.nodes) {
    if (!can_be_planned(single, node)) unsupported("what {} gives depends on the data", describe(node));
    const auto is_data = [&](ir::ValueId id) { return id != ir::kAbsent && holds_data[id]; };
    if (node.is("Shape") || std::ranges::none_of(node.inputs, is_data)) continue;
    for (const ir::ValueId id : node.outputs) {
      holds_data[id] = true;
      if (doubled_axis(single[id].shape, pair[id].shape) < 0) unsupported("{} mixes its items", describe(node));
    }
  }
  for (const ir::Port& port : single.outputs) {
    if (doubled_axis(single[port.value].shape, pair[port.value].shape) != 0) {
      unsupported("the first axis of output '{}' is not the batch", port.name);
    }
  }
}

// Float products may round differently in another plan.
bool agree(const Tensor& alone, const Tensor& in_batch) {
  if (alone.shape() != in_batch.shape()) return false;
  if (!is_float(alone.dtype())) return std::memcmp(alone.data(), in_batch.data(), alone.size_bytes()) == 0;
  const std::vector<float> expected = to_vector<float>(alone);
  float largest = 0;
  for (const float value : expected) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  const float tolerance = largest * (alone.dtype() == DType::kFloat16 ? 2e-3F : 1e-4F);
  return std::ranges::equal(expected, to_vector<float>(in_batch), [&](float a, float b) {
    return a == b || std::abs(a - b) <= tolerance || (std::isnan(a) && std::isnan(b));
  });
}

}  // namespace

int batch_size(int waiting, int max_batch) {
  constexpr int kEverySizeUpTo = 8;
  if (waiting >= max_batch) return max_batch;
  return waiting <= kEverySizeUpTo ? waiting : static_cast<int>(std::bit_floor<unsigned>(waiting));
}

Batcher::Batcher(const ir::Graph& graph, const Engine& engine) : engine_(engine) {
  try {
    Shapes shapes;
    for (const TensorInfo& input : engine.inputs()) {
      if (input.shape.empty()) unsupported("input '{}' has no axes", input.name);
      if (input.shape[0] != kFreeAxis) (shapes[input.name] = input.shape)[0] = kFreeAxis;
    }
    graph_.emplace(shapes.empty() ? graph : reshape_inputs(graph, shapes), std::vector<bool>(engine.inputs().size()));
  } catch (const Error& error) {
    refuse(error);
  }
}

void Batcher::refuse(const Error& reason) const {
  if (verdict_.exchange(Verdict::kNo) == Verdict::kNo) return;
  warn(fmt::format("this model cannot run a batch, so its jobs run one by one, whatever max_batch is: {}",
                   reason.what()));
}

bool Batcher::works(std::span<const Tensor> inputs, const JobOptions& options) const {
  if (verdict_ != Verdict::kUnknown) return verdict_ == Verdict::kYes;
  Tensors blank;
  for (const Tensor& input : inputs) blank.push_back(zeros(input.dtype(), input.shape()));
  engine_.first_segment(blank);  // shapes that fail by themselves say nothing about batches
  try {
    try_out(blank, options);
    verdict_ = Verdict::kYes;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kTimeout || error.kind() == ErrorKind::kCancelled) throw;
    refuse(error);
  }
  return verdict_ == Verdict::kYes;
}

void Batcher::try_out(const Tensors& blank, const JobOptions& options) const {
  Tensors noisy;
  for (const Tensor& input : blank) noisy.push_back(noise(input.dtype(), input.shape()));
  const std::array<const Tensors*, 2> items = {&noisy, &blank};
  const Tensors pair = stack(items);
  check_shapes_double(graph_->close(blank), graph_->close(pair));
  const std::vector<Tensors> together = run(pair, 2, options);
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (!std::ranges::equal(engine_.run(*items[i], {}, options), together[i], agree)) {
      unsupported("an item gives other results in a batch than alone");
    }
  }
}

Tensors Batcher::stack(std::span<const Tensors* const> items) {
  Tensors stacked;
  for (const Tensor& first : *items[0]) {
    Shape shape = first.shape();
    shape[0] *= std::ssize(items);
    Tensor whole(first.dtype(), std::move(shape));
    std::byte* next = bytes_of(whole);
    for (const Tensors* item : items) next = std::copy_n(bytes_of((*item)[stacked.size()]), first.size_bytes(), next);
    stacked.push_back(std::move(whole));
  }
  return stacked;
}

std::vector<Tensors> Batcher::run(const Tensors& stacked, int count, const JobOptions& options) const {
  const std::shared_ptr<const Segment> segment = engine_.segment_of(*graph_, stacked);
  if (segment->rest() != nullptr) unsupported("its shapes depend on the data");
  std::vector<Tensors> items(count);
  for (const Tensor& whole : segment->run(stacked, options)) {
    Shape shape = whole.shape();
    if (shape.empty() || shape[0] % count != 0) unsupported("an output has no batch axis");
    shape[0] /= count;
    // Copies, so that a result that is kept does not keep the whole batch.
    for (int i = 0; i < count; ++i) {
      items[i].push_back(copy_of({bytes_of(whole) + whole.size_bytes() / count * i, whole.dtype(), shape}));
    }
  }
  return items;
}

}  // namespace tercel::runtime
