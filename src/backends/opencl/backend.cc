#include "backends/opencl/backend.h"

#include <charconv>
#include <cstdlib>

#include "backends/cpu/backend.h"
#include "backends/cpu/lowering/lowering.h"
#include "backends/opencl/operators.h"

namespace tercel::opencl {
namespace {

constexpr std::string_view kPrefix = "opencl:";

std::vector<std::string> names_of(const Devices& devices) {
  std::vector<std::string> names;
  for (const auto& device : devices) names.push_back(device->name());
  return names;
}

class OpenClBackend final : public Accelerator {
 public:
  explicit OpenClBackend(Settings settings) : settings_(std::move(settings)) {}

  std::string name() const override { return fmt::format("{}", fmt::join(names_of(settings_.devices), " and ")); }

  void prepare(ir::Graph& graph) const override {
    ir::Rewriter::run(graph, {cpu::simplify_convolution, cpu::separate_max_pool, cpu::gather_reduced_axes,
                              cpu::transpose_before_dequantizing});
  }

  std::vector<std::string> refusals(const ir::Graph& graph) const override {
    const bool may_divide = std::ranges::all_of(settings_.devices, &Device::divides_exactly) ||
                            std::ranges::none_of(graph.values, [](const ir::Value& value) {
                              return value.quantization && !value.constant;
                            });
    std::vector<std::string> reasons;
    for (const ir::Node& node : graph.nodes) reasons.push_back(refusal({graph, node}, may_divide));
    return reasons;
  }

  std::unique_ptr<Plan> plan(ir::Graph graph) override {
    refuse_fork_child();
    cpu::tabulate(graph);
    Builder builder(graph, settings_);
    for (const Chain& chain : builder.chains())
      in_context([&] { return describe(*chain.front()); }, [&] { add_kernels(builder, chain); });
    return make_plan(builder.finish(), settings_);
  }

 private:
  Settings settings_;
};

std::filesystem::path default_cache() {
  for (const auto& [variable, rest] :
       {std::pair("XDG_CACHE_HOME", "tercel/opencl"), {"HOME", ".cache/tercel/opencl"}}) {
    const char* folder = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
    if (folder != nullptr && folder[0] == '/') return std::filesystem::path(folder) / rest;
  }
  return {};
}

template <class T>
std::optional<T> number_in(std::string_view text) {
  T number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

}  // namespace

bool is_device_name(std::string_view device) { return device == "opencl" || device.starts_with(kPrefix); }

Settings settings_for(std::string_view device, const std::map<std::string, std::string>& device_options,
                      std::string_view precision) {
  if (precision == "bf16") unsupported("OpenCL has no precision 'bf16'; give \"fp32\" or \"fp16\"");
  Settings settings{.cache = default_cache(), .halves = precision == "fp16"};
  std::string library;
  for (const auto& [name, value] : device_options) {
    if (name == "library") {
      library = value;
    } else if (name == "cache") {
      settings.cache = value;
    } else if (name == "timeout") {
      settings.patience = std::chrono::duration<double>(number_in<double>(value).value_or(0));
      if (!(settings.patience.count() > 0))
        invalid_argument("the device option 'timeout' is '{}'; give a positive number of seconds", value);
    } else {
      invalid_argument("the device '{}' has no option '{}', only 'cache', 'library' and 'timeout'", device, name);
    }
  }
  const std::string_view list = device.starts_with(kPrefix) ? device.substr(kPrefix.size()) : "0";
  const Devices all = shared_devices(library);
  for (std::size_t start = 0, end = 0; start <= list.size(); start = end + 1) {
    end = std::min(list.find(',', start), list.size());
    const std::size_t number = number_in<std::size_t>(list.substr(start, end - start)).value_or(all.size());
    if (number >= all.size())
      fail(ErrorKind::kDevice, "there is no device '{}', only {}", device, fmt::join(names_of(all), ", "));
    if (std::ranges::count(settings.devices, all[number]) == 0) settings.devices.push_back(all[number]);
  }
  return settings;
}

std::unique_ptr<Backend> make_backend(Settings settings, const BackendOptions& options) {
  return make_partitioned_backend(std::make_unique<OpenClBackend>(std::move(settings)),
                                  cpu::make_backend({.threads = options.threads, .many_plans = options.many_plans}));
}

std::unique_ptr<Backend> make_backend(std::string_view device, const std::map<std::string, std::string>& device_options,
                                      const BackendOptions& options) {
  return make_backend(settings_for(device, device_options, options.precision), options);
}

std::vector<std::string> device_names() { return names_of(shared_devices()); }

}  // namespace tercel::opencl
