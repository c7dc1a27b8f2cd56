// A layer is a node of the source, which may have become several here. It goes by its own name, by that of its result,
// or, at the model's ends, by Hailo's.
#include <fnmatch.h>

#include <set>

#include "quantize/script/commands.h"

namespace tercel::quantizer {
namespace {

class LayerNames {
 public:
  explicit LayerNames(const ir::Graph& graph) {
    std::map<std::string_view, std::size_t> by_node;
    for (const ir::Node& node : graph.nodes) {
      const auto [entry, is_new] = by_node.try_emplace(node.name, layers_.size());
      if (is_new || node.name.empty()) entry->second = add({});
      name(node.name, entry->second);
      for (const ir::ValueId id : node.outputs) {
        layers_[entry->second].values.push_back(id);
        name(graph[id].name, entry->second);
      }
    }
    for (const auto& [ports, side] : {std::pair(&graph.inputs, "input"), {&graph.outputs, "output"}}) {
      for (std::size_t i = 0; i < ports->size(); ++i) {
        const std::size_t layer = add({{(*ports)[i].value}, true});
        // The name of an output is that of the layer which makes it.
        names_.erase((*ports)[i].name);
        name((*ports)[i].name, layer);
        name(fmt::format("{}_layer{}", side, i + 1), layer);
      }
    }
  }

  // Hailo's names may start with that of the network, as in "net/input_layer1".
  void find(const Context& context, std::string_view word, bool is_glob, std::set<std::size_t>& found) const {
    for (const std::string_view own : {word, word.substr(word.find('/') + 1)}) {
      const std::string pattern(own);
      const auto exact = names_.find(pattern);
      bool any = exact != names_.end();
      if (any) found.insert(exact->second);
      for (auto entry = names_.begin(); entry != names_.end() && is_glob; ++entry) {
        if (fnmatch(pattern.c_str(), entry->first.c_str(), 0) != 0) continue;
        found.insert(entry->second);
        any = true;
      }
      if (any) return;
    }
    Words all;
    for (const auto& entry : names_) all.push_back(entry.first);
    script_error(context.script, word,
                 fmt::format("{} '{}'; the nearest names are '{}'. Layers go by the names in the source model, or by "
                             "input_layerN and output_layerN",
                             is_glob ? "no layer matches" : "unknown layer", word,
                             fmt::join(nearest_words(word, all, 4), "', '")));
  }

  const Layer& operator[](std::size_t position) const { return layers_[position]; }

 private:
  std::size_t add(Layer layer) {
    layers_.push_back(std::move(layer));
    return layers_.size() - 1;
  }
  void name(const std::string& name, std::size_t layer) {
    if (!name.empty()) names_.try_emplace(name, layer);
  }

  std::vector<Layer> layers_;
  std::map<std::string, std::size_t> names_;
};

void collect(const Context& context, const LayerNames& names, const Term& term, bool in_braces,
             std::set<std::size_t>& found) {
  if (term.form == Term::Form::kWord || term.form == Term::Form::kText) {
    names.find(context, term.text, in_braces || term.text.find('*') != std::string_view::npos, found);
    return;
  }
  if (term.items.empty()) script_error(context.script, term.text, "this names no layer");
  for (const Term& item : term.items)
    collect(context, names, item, in_braces || term.form == Term::Form::kGlobs, found);
}

}  // namespace

std::vector<Layer> find_layers(const Context& context, const Term& term) {
  const LayerNames names(context.graph);
  std::set<std::size_t> found;
  collect(context, names, term, false, found);
  std::vector<Layer> layers;
  for (const std::size_t position : found) layers.push_back(names[position]);
  return layers;
}

}  // namespace tercel::quantizer
