#include "runtime/engine.h"

#include <algorithm>

#include "backends/cpu/backend.h"
#include "backends/opencl/backend.h"
#include "backends/reference/backend.h"
#include "graph/ports.h"
#include "runtime/buffers.h"

namespace tercel {
namespace runtime {
namespace {

std::unique_ptr<Backend> make_backend(const LoadOptions& load, const BackendOptions& options) {
  if (opencl::is_device_name(load.device)) return opencl::make_backend(load.device, load.device_options, options);
  return load.device == "cpu" ? cpu::make_backend(options) : reference::make_backend();
}

std::string quoted_names(const std::vector<TensorInfo>& ports) {
  std::vector<std::string> names;
  for (const TensorInfo& port : ports) names.push_back(fmt::format("'{}'", port.name));
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

Engine::Engine(ir::Graph graph, const LoadOptions& options, int threads)
    : inputs_(describe_ports(graph, graph.inputs)),
      outputs_(std::make_shared<const std::vector<TensorInfo>>(describe_ports(graph, graph.outputs))) {
  const bool free_inputs = !std::ranges::all_of(inputs_, is_static, &TensorInfo::shape);
  const bool many_plans =
      free_inputs || options.max_batch > 1 ||
      std::ranges::any_of(graph.nodes, [&](const ir::Node& node) { return !can_be_planned(graph, node); });
  std::unique_ptr<Backend> backend =
      make_backend(options, {.threads = threads, .many_plans = many_plans, .precision = options.precision});
  if (free_inputs) {
    open_.emplace(std::move(graph), std::vector<bool>(inputs_.size()));
  } else {
    fixed_ = std::make_shared<const Segment>(std::move(graph), *backend);
  }
  if (many_plans) cache_ = std::make_unique<PlanCache>(std::move(backend));
}

std::vector<TensorView> Engine::in_order(const std::map<std::string, TensorView>& views) const {
  std::vector<const TensorView*> given(inputs_.size());
  for (const auto& [name, view] : views) {
    const std::size_t position = ir::find_port(inputs_, name, "input");
    if (std::exchange(given[position], &view) != nullptr) invalid_argument("input '{}' is given twice", name);
  }
  std::vector<TensorView> ordered;
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (given[i] == nullptr) {
      invalid_argument("input '{}' is missing; the model takes {}", inputs_[i].name, quoted_names(inputs_));
    }
    ordered.push_back(*given[i]);
  }
  return ordered;
}

std::vector<Tensor> Engine::accept(std::span<const TensorView> views) const {
  if (views.size() != inputs_.size()) {
    invalid_argument("the model has {} input(s), but {} came; give an array for each of {}", inputs_.size(),
                     views.size(), quoted_names(inputs_));
  }
  std::vector<Tensor> tensors;
  tensors.reserve(views.size());
  for (std::size_t i = 0; i < views.size(); ++i) tensors.push_back(accept_input(views[i], inputs_[i]));
  return tensors;
}

OutputBuffers Engine::accept(const std::map<std::string, MutableTensorView>& views) const {
  OutputBuffers out(views.empty() ? 0 : outputs().size());
  for (const auto& [name, view] : views) {
    const std::size_t position = ir::find_port(outputs(), name, "output");
    if (std::exchange(out[position], &view) != nullptr) invalid_argument("output '{}' is given twice", name);
    check_output(view, outputs()[position]);
  }
  check_distinct(out, outputs());
  return out;
}

std::shared_ptr<const Segment> Engine::first_segment(std::span<const Tensor> inputs) const {
  return fixed_ ? fixed_ : cache_->get(*open_, inputs);
}

void Engine::check_found_shape(const MutableTensorView& view, std::size_t position, const Shape& shape) const {
  if (shape == outputs()[position].shape) return;  // checked already
  TensorInfo output = outputs()[position];
  output.shape = shape;
  check_output(view, output);
}

Outputs Engine::run(std::span<const Tensor> inputs, const OutputBuffers& out, const JobOptions& options) const {
  const std::shared_ptr<const Segment> first = first_segment(inputs);
  if (first->rest() != nullptr) {
    const auto run_segment = [&](const Segment& segment, auto given) { return segment.run(given, options); };
    return deliver(through_segments(*first, inputs, run_segment), out);
  }
  std::vector<Tensor> results(outputs().size());
  for (std::size_t i = 0; i < out.size(); ++i) {
    if (out[i] == nullptr) continue;
    const auto& [dtype, shape] = first->plan_outputs()[i];
    check_found_shape(*out[i], i, shape);
    if (can_write_directly(*out[i], inputs)) results[i] = borrow(out[i]->data, dtype, shape, out[i]->owner);
  }
  first->run_plan(inputs, results, options);
  return deliver(std::move(results), out);
}

Outputs Engine::deliver(std::vector<Tensor> results, const OutputBuffers& out) const {
  for (std::size_t i = 0; i < out.size(); ++i) {
    if (out[i] != nullptr) check_found_shape(*out[i], i, results[i].shape());
  }
  for (std::size_t i = 0; i < out.size(); ++i) {
    if (out[i] != nullptr && results[i].data() != out[i]->data) copy_out(results[i], *out[i]);
  }
  return {outputs_, std::move(results)};
}

}  // namespace runtime

const std::string& Outputs::name(std::size_t position) const {
  static_cast<void>((*this)[position]);
  return (*infos_)[position].name;
}

const Tensor& Outputs::operator[](std::size_t position) const {
  if (position >= size()) invalid_argument("there is no output {}; the model has {}", position, size());
  return tensors_[position];
}

const Tensor& Outputs::operator[](std::string_view name) const {
  return tensors_[ir::find_port(*infos_, name, "output")];
}

}  // namespace tercel
