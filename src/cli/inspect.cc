// tercel inspect
#include "tercel/inspect.h"

#include <algorithm>

#include "cli/commands.h"
#include "cli/printing.h"

namespace tercel::cli {
namespace {

struct InspectArguments : CommonArguments {
  std::string model;
};

// Such as "301 M".
std::string with_prefix(std::int64_t count) {
  constexpr std::array kPrefixes = {"", "k", "M", "G", "T", "P", "E"};
  auto value = static_cast<double>(count);
  std::size_t prefix = 0;
  for (; value >= 999.5; ++prefix) value /= 1000;
  return fmt::format("{:.3g} {}", value, kPrefixes[prefix]);
}

void print_tensors(std::string_view heading, const std::vector<TensorInfo>& tensors) {
  fmt::print("{}\n", heading);
  for (const TensorInfo& tensor : tensors) {
    fmt::print("  {}  {}", printable(tensor.name), type_text(tensor.dtype, tensor.shape));
    if (!tensor.layout.empty()) fmt::print("  {}", tensor.layout);
    if (const auto& quantization = tensor.quantization; quantization && quantization->per_axis()) {
      const auto [least, most] = std::ranges::minmax(quantization->scale);
      fmt::print("  scales {} to {} along axis {}", least, most, quantization->axis);
    } else if (quantization) {
      fmt::print("  scale {}  zero point {}", quantization->scale[0], quantization->zero_point[0]);
    }
    fmt::print("\n");
  }
}

// Each run of steps that have one device and one reason to be there. Empty for a model without an accelerator.
Json placement_json(const PlanSummary& plan) {
  Json runs = Json::array();
  for (const Step& step : plan.steps) {
    if (step.device.empty()) continue;
    if (runs.empty() || runs.back()["device"] != step.device || runs.back()["reason"] != step.reason) {
      runs.push_back(
          {{"device", step.device}, {"reason", step.reason}, {"first", step.name}, {"steps", 0}, {"macs", 0}});
    }
    runs.back()["steps"] = runs.back()["steps"].get<int>() + 1;
    runs.back()["macs"] = runs.back()["macs"].get<std::int64_t>() + step.macs;
  }
  return runs;
}

void print_summary(const Summary& summary) {
  print_tensors("Inputs", summary.inputs);
  print_tensors("Outputs", summary.outputs);
  if (const auto& task = summary.task) {
    const std::string& decoder = task->options.decoder;
    fmt::print("Task     {}{}\n", name_of(task->kind), decoder.empty() ? "" : ", decoder " + decoder);
  }
  if (summary.preprocess) fmt::print("Pictures {}\n", describe(*summary.preprocess));
  if (!summary.labels.empty())
    fmt::print("Labels   {}, the first '{}'\n", summary.labels.size(), printable(summary.labels[0]));
  std::vector<std::pair<std::string, int>> operators(summary.operators.begin(), summary.operators.end());
  std::ranges::sort(operators, {}, [](const auto& entry) { return std::pair(-entry.second, entry.first); });
  fmt::print("Operators\n");
  for (const auto& [type, count] : operators) {
    const bool unsupported = std::ranges::count(summary.unsupported, type, &NodeInfo::type) > 0;
    fmt::print("  {:4}  {}{}\n", count, printable(type), unsupported ? "  (unsupported)" : "");
  }
  if (summary.macs > 0 || summary.plan) {
    fmt::print("Work     {}{}MACs a run, {}MACs of them on integers\n", summary.plan ? "" : "at least ",
               with_prefix(summary.macs), with_prefix(summary.integer_macs));
  }
  fmt::print("Weights  {}B in the file\n", with_prefix(summary.weight_bytes));
  if (const auto& plan = summary.plan) {
    fmt::print("Memory   {}B of loaded weights, and {}B for each run in progress\n", with_prefix(plan->weight_bytes),
               with_prefix(plan->working_bytes));
    fmt::print("Steps    {}\n", plan->steps.size());
    for (const Json& run : placement_json(*plan)) {
      const auto text = [&](const char* key) { return printable(run[key].get<std::string>()); };
      fmt::print("  {:4}  on {}, from '{}': {}\n", run["steps"].get<int>(), text("device"), text("first"),
                 text("reason").empty() ? with_prefix(run["macs"]) + "MACs" : text("reason"));
    }
  }
}

Json summary_json(const std::string& model, const Summary& summary) {
  Json json = {{"model", model},
               {"inputs", Json::array()},
               {"outputs", Json::array()},
               {"operators", summary.operators},
               {"unsupported", Json::array()},
               {"macs", summary.macs},
               {"integer_macs", summary.integer_macs},
               {"weight_bytes", summary.weight_bytes},
               {"loaded_weight_bytes", summary.plan ? Json(summary.plan->weight_bytes) : Json()},
               {"working_bytes", summary.plan ? Json(summary.plan->working_bytes) : Json()},
               {"task", summary.task ? Json(name_of(summary.task->kind)) : Json()},
               {"decoder",
                summary.task && !summary.task->options.decoder.empty() ? Json(summary.task->options.decoder) : Json()},
               {"preprocess", summary.preprocess ? Json(describe(*summary.preprocess)) : Json()},
               {"labels", summary.labels},
               {"problem", summary.plan ? Json() : Json(summary.problem)}};
  if (summary.plan) json["placement"] = placement_json(*summary.plan);
  for (const TensorInfo& input : summary.inputs) json["inputs"].push_back(tensor_json(input));
  for (const TensorInfo& output : summary.outputs) json["outputs"].push_back(tensor_json(output));
  for (const NodeInfo& node : summary.unsupported) {
    json["unsupported"].push_back({{"name", node.name}, {"type", node.type}, {"reason", node.reason}});
  }
  return json;
}

int inspect_command(const InspectArguments& arguments) {
  const Graph graph = read(arguments.model);
  const LoadOptions options = arguments.load_options(arguments.model);
  const Summary summary = in_context([&] { return arguments.model; }, [&] { return inspect(graph, options); });
  if (arguments.json) {
    print_json(summary_json(arguments.model, summary));
  } else {
    print_summary(summary);
  }
  if (!summary.plan) tell(fmt::format("{}: there is no plan to describe: {}", arguments.model, summary.problem));
  return 0;
}

}  // namespace

Command add_inspect(CLI::App& app) {
  const auto shared = std::make_shared<InspectArguments>();
  InspectArguments& arguments = *shared;
  CLI::App& command = *app.add_subcommand("inspect", "Show a model's inputs, outputs, operators, work and memory");
  command.add_option("MODEL", arguments.model, "A model, even one that cannot run")->required()->type_name("");
  add_common_options(command, arguments);
  return {&command, [shared] { return inspect_command(*shared); }};
}

}  // namespace tercel::cli
