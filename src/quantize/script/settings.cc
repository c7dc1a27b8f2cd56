// The commands that say how to quantize.
#include "quantize/script/commands.h"

namespace tercel::quantizer {
namespace {

void add_rule(const Context& context, const Term* layers, std::function<void(LayerOptions&)> apply) {
  context.state.recipe.rules.push_back(
      {layers != nullptr ? std::optional(find_layers(context, *layers)) : std::nullopt, std::move(apply)});
}

void note_ignored(const Context& context, const Arguments& arguments, const Words& names) {
  for (const std::string_view name : names) {
    if (arguments.find(name) != nullptr) context.note(fmt::format("the argument {} has no effect", name));
  }
}

Words joined(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

// The first argument, which names what the command is about. Empty, with a note, for one of those `for_chip`.
std::string_view feature_of(const Context& context, const Words& own, const Words& for_chip) {
  const std::span<const Term> all = context.statement.arguments;
  const Arguments first(context.script, context.statement.command, all.first(std::min<std::size_t>(all.size(), 1)),
                        {"feature"});
  const std::size_t position = first.choice(first.get("feature"), joined(own, for_chip), "feature");
  if (position < own.size()) return own[position];
  context.note(fmt::format("{} has no effect: it concerns Hailo's chip or compiler", for_chip[position - own.size()]));
  return {};
}

bool is_enabled(const Arguments& arguments) {
  return arguments.choice("policy", {"disabled", "enabled", "allowed"}, 1) > 0;
}

void switch_feature(const Context& context, bool LayerOptions::* feature, const Words& ignored) {
  const Arguments arguments = context.arguments({}, joined({"policy", "layers"}, ignored), 1);
  note_ignored(context, arguments, ignored);
  add_rule(context, arguments.find("layers"),
           [feature, enabled = is_enabled(arguments)](LayerOptions& options) { options.*feature = enabled; });
}

void clip(const Context& context, std::optional<Clipping> LayerOptions::* side) {
  const Arguments arguments = context.arguments({}, {"layers", "mode", "clipping_values", "recollect_stats"}, 1);
  const Words modes = {"disabled", "manual", "percentile", "percentile_force", "mmse", "mmse_if4b"};
  const std::string_view mode = modes[arguments.choice(arguments.get("mode"), modes, "mode")];
  std::optional<Clipping> clipping;
  if (mode == "manual" || mode.starts_with("percentile")) {
    const Term& values = arguments.get("clipping_values");
    clipping = {arguments.range(values), mode != "manual"};
    if (clipping->percentiles && (clipping->range.low < 0 || clipping->range.high > 100))
      arguments.refuse(values.text, "percentiles are from 0 to 100");
  } else if (mode != "disabled") {
    context.note(fmt::format("mode={} has no effect: ranges are chosen for the least error anyway", mode));
  }
  add_rule(context, &arguments.get("layers"), [side, clipping](LayerOptions& options) { options.*side = clipping; });
}

Precision precision_named(const Context& context, const Arguments& arguments) {
  const Words modes = {"a8_w8",       "a16_w16",   "a16_w8",     "a8_w16",    "a8_w4",     "a16_w4",
                       "float",       "a8_w8_a8",  "a8_w8_a16",  "a8_w4_a8",  "a8_w4_a16", "a16_w16_a8",
                       "a16_w16_a16", "a16_w8_a8", "a16_w8_a16", "a16_w4_a8", "a16_w4_a16"};
  const std::string_view mode = modes[arguments.choice(arguments.get("precision_mode"), modes, "precision_mode")];
  const auto has = [&](std::string_view part) { return mode.find(part) != std::string_view::npos; };
  if (has("_w4")) context.note("4-bit weights get 8 bits, since a CPU is no faster with fewer");
  return mode == "float" ? kFloat : Precision{mode.starts_with("a16") ? 16 : 8, has("_w16") ? 16 : 8, has("_a16")};
}

}  // namespace

void quantization_param(const Context& context) {
  const Words ignored = {"activation_fit",
                         "bias_mode",
                         "max_bias_feed_repeat",
                         "max_elementwise_feed_repeat",
                         "null_channels_cutoff_factor",
                         "quantization_groups",
                         "weight_group_size"};
  const Arguments arguments = context.arguments(
      {"layers"}, joined({"precision_mode", "force_range_in", "force_range_out", "force_range_index"}, ignored));
  note_ignored(context, arguments, ignored);
  LayerOptions asked;
  if (arguments.find("precision_mode") != nullptr) asked.precision = precision_named(context, arguments);
  if (const Term* range = arguments.find("force_range_in")) asked.input = {arguments.range(*range)};
  if (const Term* range = arguments.find("force_range_out")) asked.output = {arguments.range(*range)};
  if (const Term* index = arguments.find("force_range_index"))
    asked.input_index = arguments.integer(*index, 0, 1 << 16);
  add_rule(context, &arguments.get("layers"), [asked](LayerOptions& options) {
    if (asked.precision) options.precision = asked.precision;
    options.input = asked.input;
    options.input_index = asked.input_index;
    options.output = asked.output;
  });
}

void model_optimization_config(const Context& context) {
  if (feature_of(context, {"calibration"}, {"checker_cfg", "compression_params", "globals", "negative_exponent"})
          .empty())
    return;
  const Arguments arguments = context.arguments({}, {"calibset_size", "batch_size"}, 1);
  note_ignored(context, arguments, {"batch_size"});
  if (const Term* size = arguments.find("calibset_size"))
    context.state.recipe.sample_limit = arguments.integer(*size, 1, 1 << 24);
}

void model_optimization_flavor(const Context& context) {
  const Arguments arguments = context.arguments({}, {"optimization_level", "compression_level", "batch_size"});
  note_ignored(context, arguments, {"batch_size"});
  const Term* compression = arguments.find("compression_level");
  if (compression != nullptr && arguments.integer(*compression, 0, 5) > 0)
    context.note("compression_level has no effect: weights keep 8 bits, since a CPU is no faster with fewer");
  if (arguments.find("optimization_level") == nullptr) return;
  const int64_t level = arguments.integer(arguments.get("optimization_level"), -100, 4);
  // A flavor only sets defaults, wherever it stands.
  std::vector<Recipe::Rule>& rules = context.state.recipe.rules;
  rules.insert(rules.begin(), {std::nullopt, [level](LayerOptions& options) {
                                 options.equalize = level >= 0;
                                 options.correct_bias = level >= 1;
                                 options.compensate = level >= 2;
                               }});
}

void pre_quantization_optimization(const Context& context) {
  const std::string_view feature =
      feature_of(context, {"equalization", "activation_clipping", "weights_clipping"},
                 {"dead_channels_removal", "dead_layers_removal", "decompose_conv_factor", "defuse", "ew_add_fusing",
                  "global_avgpool_reduction", "layer_decomposition", "layer_norm_decomposition", "matmul_correction",
                  "matmul_equalization", "se_optimization", "zero_static_channels"});
  if (feature == "equalization") switch_feature(context, &LayerOptions::equalize, {});
  if (feature.ends_with("clipping"))
    clip(context, feature == "weights_clipping" ? &LayerOptions::weights : &LayerOptions::output);
}

void post_quantization_optimization(const Context& context) {
  const Words training = {"batch_size", "cache_compression", "dataset_size", "def_loss_type",
                          "epochs",     "learning_rate",     "loss_factors", "loss_layer_names",
                          "loss_types", "meta_arch",         "optimizer",    "shuffle",
                          "train_all",  "train_bias",        "train_scales", "val_images",
                          "warmup",     "warmup_epochs",     "warmup_lr"};
  const std::string_view feature = feature_of(context, {"bias_correction", "adaround", "finetune"}, {});
  if (feature == "bias_correction") {
    switch_feature(context, &LayerOptions::correct_bias, {"cache_compression"});
  } else if (feature == "adaround") {
    switch_feature(context, &LayerOptions::compensate, training);
  } else if (is_enabled(context.arguments({}, joined({"policy", "layers"}, training), 1))) {
    context.note(
        "finetune trains nothing here, and its training arguments have no effect: it maps to Tercel's best method, "
        "error-compensated rounding with bias correction");
    add_rule(context, nullptr, [](LayerOptions& options) { options.compensate = options.correct_bias = true; });
  }
}

}  // namespace tercel::quantizer
