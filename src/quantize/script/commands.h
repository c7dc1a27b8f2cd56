// The commands of a model script, and what they share.
#pragma once

#include "quantize/script/arguments.h"

namespace tercel::quantizer {

// What the statements of a script work on.
struct ScriptState {
  ir::Graph& graph;
  std::optional<Preprocess> preprocess;  // the caller's, for the input as the script leaves it
  Recipe recipe;
  std::vector<std::pair<std::string, std::string>> notes;  // each with the line that it was first made for
  // Of the first input: the model normalizes it, and the formats that it is converted from, outermost last.
  bool takes_pixels = false;
  Words formats;
};

struct Context {
  const Script& script;
  const Statement& statement;
  ScriptState& state;
  ir::Graph& graph = state.graph;

  // After the first `skipped`.
  Arguments arguments(const Words& positional, const Words& optional = {}, std::size_t skipped = 0) const {
    return {script, statement.command, std::span(statement.arguments).subspan(skipped), positional, optional};
  }
  std::size_t unnamed_arguments() const {
    return std::ranges::count_if(statement.arguments, [](const Term& term) { return term.key.empty(); });
  }
  // For the nodes that it adds.
  std::string name() const { return std::string(statement.results.empty() ? statement.command : statement.results[0]); }
  void note(const std::string& text) const {
    if (std::ranges::none_of(state.notes, [&](const auto& note) { return note.first == text; }))
      state.notes.emplace_back(text, line_of(script, statement.command));
  }
};

// layers.cc

// Those that a name, a [list] or {globs} stand for. There is at least one.
std::vector<Layer> find_layers(const Context& context, const Term& term);

// inputs.cc. Each puts its work first, before that of the commands above it.

void normalization(const Context& context);
void input_conversion(const Context& context);
void resize(const Context& context);
// For a model that stated no preprocessing before the script ran. That of a family, which it may have been given since,
// is for the input as it was.
void state_preprocess(ScriptState& state);

// outputs.cc

void change_output_activation(const Context& context);
void logits_layer(const Context& context);
void nms_postprocess(const Context& context);
// Makes the outputs that hold `old` hold `replacement`.
void replace_output(ir::Graph& graph, ir::ValueId old, ir::ValueId replacement);

// settings.cc

void quantization_param(const Context& context);
void model_optimization_config(const Context& context);
void model_optimization_flavor(const Context& context);
void pre_quantization_optimization(const Context& context);
void post_quantization_optimization(const Context& context);

}  // namespace tercel::quantizer
