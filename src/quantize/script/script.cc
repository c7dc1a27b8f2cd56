#include "quantize/script/script.h"

#include "base/log.h"
#include "graph/inference.h"
#include "quantize/script/commands.h"

namespace tercel {
namespace quantizer {
namespace {

struct Command {
  std::string_view name;
  // Changes to the model come first, so that settings may name the layers that they add.
  enum Stage : std::uint8_t { kModel, kTask, kSetting, kChip } stage = kChip;
  void (*run)(const Context&) = nullptr;
};

constexpr auto kCommands = std::to_array<Command>({
    {"normalization", Command::kModel, normalization},
    {"input_conversion", Command::kModel, input_conversion},
    {"resize", Command::kModel, resize},
    {"change_output_activation", Command::kModel, change_output_activation},
    {"logits_layer", Command::kModel, logits_layer},
    {"nms_postprocess", Command::kTask, nms_postprocess},
    {"quantization_param", Command::kSetting, quantization_param},
    {"model_optimization_config", Command::kSetting, model_optimization_config},
    {"model_optimization_flavor", Command::kSetting, model_optimization_flavor},
    {"pre_quantization_optimization", Command::kSetting, pre_quantization_optimization},
    {"post_quantization_optimization", Command::kSetting, post_quantization_optimization},
    {"allocator_param"},
    {"bucket"},
    {"buffers"},
    {"compilation_param"},
    {"concat"},
    {"context"},
    {"context_switch_param"},
    {"defuse"},
    {"defuse_block"},
    {"format_conversion"},
    {"hef_param"},
    {"join"},
    {"logger_param"},
    {"mux_demux"},
    {"network_group"},
    {"output_layer"},
    {"performance_param"},
    {"place"},
    {"platform_param"},
    {"portal"},
    {"remove_node"},
    {"resources_param"},
    {"set_seed"},
    {"shape_splitter"},
    {"shortcut"},
    {"spatial_reshape_flow_params"},
    {"transpose_concat"},
});

const Command& command_of(const Script& script, const Statement& statement) {
  static const Words kNames = [] {
    Words names;
    for (const Command& command : kCommands) names.push_back(command.name);
    return names;
  }();
  // As in context1.place(...).
  const std::string_view name = statement.command.substr(statement.command.rfind('.') + 1);
  return kCommands.at(find_word(script, name, kNames, "command"));
}

void run_stage(const Script& script, const std::vector<Statement>& statements, Command::Stage stage,
               ScriptState& state) {
  for (const Statement& statement : statements) {
    const Command& command = command_of(script, statement);
    const Context context{script, statement, state};
    if (command.stage != stage) continue;
    if (stage == Command::kChip) {
      context.note(fmt::format("{} has no effect: it only arranges the work on Hailo's chip", command.name));
      continue;
    }
    try {
      state.graph.origin = context.name();
      command.run(context);
      if (stage == Command::kModel) infer(state.graph);
    } catch (const ScriptError&) {
      throw;
    } catch (const Error& error) {
      script_error(script, statement.command, error.what(),
                   error.kind() == ErrorKind::kInvalidModel ? ErrorKind::kInvalidArgument : error.kind());
    }
  }
}

}  // namespace

Recipe run_script(ir::Graph& graph, const QuantizeOptions& options) {
  const std::vector<Statement> statements = parse_script(options.script);
  ScriptState state{graph, options.preprocess};
  const bool states_preprocess = graph.preprocess.has_value();
  for (const auto stage : {Command::kModel, Command::kTask}) run_stage(options.script, statements, stage, state);
  if (!states_preprocess) state_preprocess(state);
  if (options.edit) {
    Graph edited(std::move(graph));
    options.edit(edited);
    graph = edited.representation();
  }
  for (const auto stage : {Command::kSetting, Command::kChip}) run_stage(options.script, statements, stage, state);
  for (const auto& [text, line] : state.notes) state.recipe.notes.push_back(fmt::format("{}: {}", line, text));
  state.recipe.preprocess = state.preprocess;
  return std::move(state.recipe);
}

}  // namespace quantizer

Graph apply_script(const Graph& graph, const Script& script) {
  ir::Graph edited = graph.representation();
  const quantizer::Recipe recipe = quantizer::run_script(edited, {.script = script});
  std::ranges::for_each(recipe.notes, warn);
  if (!recipe.rules.empty() || recipe.sample_limit)
    warn("the script's settings for quantization have no effect, since there are no samples to calibrate on");
  return Graph(std::move(edited));
}

}  // namespace tercel
