// Models, their arrays and their jobs.
#include <algorithm>
#include <cstring>

#include "capi/handles.h"

namespace tercel::capi {
namespace {

static_assert(static_cast<int>(DType::kBool) == TERCEL_BOOL && kFreeAxis == TERCEL_FREE_AXIS);

// C may have put any number in an enum, which C++ may not read as one.
std::optional<DType> known_dtype(const tercel_dtype& dtype) {
  std::underlying_type_t<tercel_dtype> number{};
  std::memcpy(&number, &dtype, sizeof(number));
  return number <= TERCEL_BOOL ? std::optional(static_cast<DType>(number)) : std::nullopt;
}

template <class Struct>
void set_form(Struct& target, DType dtype, const Shape& shape) {
  target.dtype = static_cast<tercel_dtype>(dtype);
  target.rank = shape.size();
  std::ranges::copy(shape, target.shape);
}

template <class View, class Struct>
View view_of(const Struct& given) {
  const std::optional<DType> dtype = known_dtype(given.dtype);
  if (!dtype) invalid_argument("an array's dtype is none of tercel_dtype");
  View view(given.data, *dtype, shape_of(given));
  if (given.strides != nullptr) view.strides.assign(given.strides, given.strides + given.rank);
  return view;
}

const TensorInfo& port_at(const std::vector<TensorInfo>& ports, std::size_t position, std::string_view side) {
  if (position >= ports.size()) invalid_argument("there is no {} {}; the model has {}", side, position, ports.size());
  return ports[position];
}

void describe_port(const TensorInfo& port, tercel_tensor_info* target) {
  tercel_tensor_info& info = *required(target, "info") = {.name = port.name.c_str(), .layout = port.layout.c_str()};
  set_form(info, port.dtype, port.shape);
  if (!port.quantization) return;
  info.scale_count = port.quantization->scale.size();
  info.scales = port.quantization->scale.data();
  info.zero_points = port.quantization->zero_point.data();
  info.quantized_axis = port.quantization->axis;
}

LoadOptions load_options(const tercel_load_options* given) {
  if (given == nullptr) return {};
  LoadOptions options{.threads = given->threads,
                      .dequantize = given->dequantize,
                      .priority = given->priority,
                      .max_batch = given->max_batch == 0 ? 1 : given->max_batch,
                      .batch_timeout = Seconds(given->batch_timeout),
                      .max_queue = given->max_queue};
  if (given->device != nullptr) options.device = given->device;
  if (given->precision != nullptr) options.precision = given->precision;
  for (const tercel_shape& shape : list(given->shapes, given->shape_count, "shapes")) {
    options.shapes[required(shape.name, "shapes[].name")] = shape_of(shape);
  }
  for (const auto& [name, value] : list(given->device_options, given->device_option_count, "device_options")) {
    options.device_options[required(name, "device_options[].name")] = required(value, "device_options[].value");
  }
  return options;
}

RunOptions run_options(const Model& model, const tercel_run_options* given) {
  if (given == nullptr) return {};
  RunOptions options{.share_inputs = given->share_inputs};
  if (given->timeout != 0) options.timeout = Seconds(given->timeout);
  for (const tercel_buffer& buffer : list(given->out, given->out_count, "out")) {
    const std::string name =
        buffer.name != nullptr ? buffer.name : port_at(model.outputs(), options.out.size(), "output").name;
    if (!options.out.emplace(name, view_of<MutableTensorView>(buffer)).second) {
      invalid_argument("output '{}' is given twice", name);
    }
  }
  return options;
}

// Calls `call(model, inputs, options)` with the arguments of `run` or `submit`.
template <class Call>
auto with_arguments(const tercel_model* handle, std::span<const tercel_tensor> inputs, const tercel_run_options* given,
                    const Call& call) {
  const Model& model = required(handle, "model")->model;
  const RunOptions options = run_options(model, given);
  std::vector<TensorView> in_order;
  std::map<std::string, TensorView> by_name;
  for (const tercel_tensor& input : inputs) {
    if (input.name == nullptr) {
      in_order.push_back(view_of<TensorView>(input));
    } else if (!by_name.emplace(input.name, view_of<TensorView>(input)).second) {
      invalid_argument("input '{}' is given twice", input.name);
    }
  }
  if (!in_order.empty() && !by_name.empty()) invalid_argument("only some inputs have names; name all, or none");
  return by_name.empty() ? call(model, std::span<const TensorView>(in_order), options) : call(model, by_name, options);
}

template <class Body>
tercel_status give_outputs(tercel_tensors** outputs, const Body& body) {
  return outputs != nullptr ? make_handle(outputs, body) : guarded(body);
}

}  // namespace

extern "C" {

size_t tercel_dtype_size(tercel_dtype dtype) {
  const std::optional<DType> known = known_dtype(dtype);
  return known ? size_of(*known) : 0;
}

size_t tercel_tensors_count(const tercel_tensors* tensors) { return tensors != nullptr ? tensors->views.size() : 0; }

const tercel_tensor* tercel_tensors_at(const tercel_tensors* tensors, size_t position) {
  return guarded([&] { required(tensors, "tensors")->tensors[position]; }) == TERCEL_OK ? &tensors->views[position]
                                                                                        : nullptr;
}

const tercel_tensor* tercel_tensors_find(const tercel_tensors* tensors, const char* name) {
  const tercel_tensor* found = nullptr;
  guarded([&] {
    const Outputs& all = required(tensors, "tensors")->tensors;
    found = &tensors->views[&all[required(name, "name")] - &*all.begin()];
  });
  return found;
}

void tercel_tensors_free(tercel_tensors* tensors) { delete tensors; }

tercel_status tercel_load(const char* path, const tercel_load_options* options, tercel_model** model) {
  return make_handle(model, [&] { return load(std::filesystem::path(required(path, "path")), load_options(options)); });
}

tercel_status tercel_load_bytes(const void* bytes, size_t size, const tercel_load_options* options,
                                tercel_model** model) {
  return make_handle(
      model, [&] { return load(list(static_cast<const std::byte*>(bytes), size, "bytes"), load_options(options)); });
}

void tercel_model_free(tercel_model* model) { delete model; }

size_t tercel_model_input_count(const tercel_model* model) {
  return model != nullptr ? model->model.inputs().size() : 0;
}

size_t tercel_model_output_count(const tercel_model* model) {
  return model != nullptr ? model->model.outputs().size() : 0;
}

tercel_status tercel_model_input(const tercel_model* model, size_t position, tercel_tensor_info* info) {
  return guarded([&] { describe_port(port_at(required(model, "model")->model.inputs(), position, "input"), info); });
}

tercel_status tercel_model_output(const tercel_model* model, size_t position, tercel_tensor_info* info) {
  return guarded([&] { describe_port(port_at(required(model, "model")->model.outputs(), position, "output"), info); });
}

tercel_status tercel_model_warmup(const tercel_model* model) {
  return guarded([&] { required(model, "model")->model.warmup(); });
}

tercel_status tercel_model_run(const tercel_model* model, const tercel_tensor* inputs, size_t input_count,
                               const tercel_run_options* options, tercel_tensors** outputs) {
  const auto run = [](const Model& self, const auto&... arguments) { return self.run(arguments...); };
  return give_outputs(outputs,
                      [&] { return with_arguments(model, list(inputs, input_count, "inputs"), options, run); });
}

tercel_status tercel_model_stats(const tercel_model* model, tercel_statistics* statistics) {
  return guarded([&] {
    const Statistics all = required(model, "model")->model.stats();
    const auto& [mean, p50, p90, p99, max] = all.latency;
    *required(statistics, "statistics") = {all.completed, all.failed,  all.timed_out, all.cancelled, all.batched,
                                           all.queued,    all.running, all.rate,      mean.count(),  p50.count(),
                                           p90.count(),   p99.count(), max.count()};
  });
}

tercel_status tercel_model_submit(const tercel_model* model, const tercel_tensor* inputs, size_t input_count,
                                  const tercel_run_options* options, tercel_job** job) {
  const auto submit = [](const Model& self, const auto&... arguments) { return self.submit(arguments...); };
  return make_handle(job, [&] { return with_arguments(model, list(inputs, input_count, "inputs"), options, submit); });
}

bool tercel_job_wait(const tercel_job* job, double timeout) {
  return job != nullptr && job->job.wait(timeout >= 0 ? std::optional(Seconds(timeout)) : std::nullopt);
}

tercel_status tercel_job_result(const tercel_job* job, tercel_tensors** outputs) {
  return give_outputs(outputs, [&] { return required(job, "job")->job.result(); });
}

bool tercel_job_cancel(const tercel_job* job) {
  bool cancelled = false;
  guarded([&] { cancelled = required(job, "job")->job.cancel(); });
  return cancelled;
}

tercel_status tercel_job_add_done_callback(const tercel_job* job,
                                           void (*callback)(const tercel_job* job, void* context), void* context) {
  return guarded([&] {
    required(job, "job")->job.add_done_callback([call = required(callback, "callback"), context](const Job& ended) {
      const tercel_job handle{ended};
      call(&handle, context);
    });
  });
}

void tercel_job_free(tercel_job* job) { delete job; }
}

}  // namespace tercel::capi

tercel_tensors::tercel_tensors(tercel::Outputs tensors) : tensors(std::move(tensors)) {
  for (const tercel::Tensor& tensor : this->tensors) {
    tercel_tensor view{.name = this->tensors.name(views.size()).c_str(), .data = tensor.data()};
    tercel::capi::set_form(view, tensor.dtype(), tensor.shape());
    views.push_back(view);
  }
}
