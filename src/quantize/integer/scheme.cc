#include "quantize/integer/scheme.h"

#include <set>

namespace tercel::quantizer {
namespace {

// The products that are reached first from a port, with or against the flow.
std::set<int> nearest_products(const Network& network, ir::ValueId port, bool forward) {
  std::set<int> products;
  std::set<int> seen;
  for (ir::ValueIds open = {port}; !open.empty();) {
    const NetworkValue& value = network.values[open.back()];
    open.pop_back();
    for (const int n : forward ? value.readers : std::vector{value.producer}) {
      if (n < 0 || !seen.insert(n).second) continue;
      if (network.nodes[n].role == Role::kProduct) {
        products.insert(n);
        continue;
      }
      for (const ir::ValueId id : forward ? network.graph.nodes[n].outputs : network.graph.nodes[n].inputs) {
        if (id != ir::kAbsent) open.push_back(id);
      }
    }
  }
  return products;
}

// As on Hailo's chip, a layer's activation is a part of it.
ir::ValueId after_activation(const Network& network, ir::ValueId id) {
  const NetworkValue& value = network.values[id];
  if (value.producer < 0 || value.is_output || value.readers.size() != 1) return id;
  const ir::Node& reader = network.graph.nodes[value.readers[0]];
  const bool activates = (reader.op->unary || reader.is("PRelu")) && !network.graph.nodes[value.producer].op->unary;
  return activates && network.graph[reader.output()].dtype == DType::kFloat32 ? reader.output() : id;
}

double product_cost(const Network& network, std::size_t node, const Precision& precision) {
  const Product& product = network.nodes[node].product;
  const auto macs = static_cast<double>(network.macs(node));
  const auto inputs = static_cast<double>(network.elements(network.nodes[node].operands[0]));
  const auto outputs = static_cast<double>(network.elements(network.graph.nodes[node].output()));
  const auto weights = static_cast<double>(product.outputs * product.columns());
  const bool depthwise = product.depth == 1 && product.groups > 1;
  if (precision.is_float()) {
    const bool winograd = product.taps == 9 && product.depth >= 16 && !product.window.empty() &&
                          product.window[0].stride == 1 && product.window[0].kernel == 3;
    return macs * (depthwise ? 2.5 : winograd ? 0.5 : 1) + 4 * (inputs + outputs) + 8 * weights;
  }
  double cost = macs * (depthwise ? 1.2 : 0.3) + 5 * outputs + inputs + 2 * weights;
  if (precision.activations > 8) cost = 2 * cost + 12 * inputs + 24 * outputs;
  return precision.weights > 8 ? 2 * cost + 12 * outputs : cost;
}

// For each element of the result.
double element_cost(const Network& network, std::size_t node, bool integer) {
  switch (network.nodes[node].role) {
    case Role::kMove: return network.graph.nodes[node].op->kind == ir::Kind::kView ? 0 : integer ? 2 : 8;
    case Role::kClamp: return integer ? 0 : 2;
    case Role::kTable: return integer ? 3 : 16;
    default: return 8;
  }
}

}  // namespace

Demands::Demands(const Network& network, const Recipe& recipe, const ir::ValueIds& destinations)
    : nodes(network.nodes.size()) {
  const auto clip = [&](ir::ValueId id, const std::optional<Clipping>& clipping) {
    if (clipping && id != ir::kAbsent && network.graph[id].dtype == DType::kFloat32 && !network.graph[id].constant)
      clippings[id] = *clipping;
  };
  for (const Recipe::Rule& rule : recipe.rules) {
    if (!rule.layers) std::ranges::for_each(nodes, rule.apply);
    LayerOptions asked;
    rule.apply(asked);
    for (const Layer& layer : rule.layers.value_or(std::vector<Layer>())) {
      std::set<int> own;
      ir::ValueId last = ir::kAbsent;
      for (const ir::ValueId source : layer.values) {
        if (destinations[source] == ir::kAbsent) continue;
        last = destinations[source];
        const int producer = network.values[last].producer;
        if (producer >= 0) own.insert(producer);
        if (layer.is_port) own.merge(nearest_products(network, last, producer < 0));
      }
      for (const int n : own) rule.apply(nodes[n]);
      if (last != ir::kAbsent) clip(after_activation(network, last), asked.output);
      if (!own.empty()) clip(network.graph.nodes[*own.begin()].input(asked.input_index), asked.input);
    }
  }
}

Scheme::Scheme(const Network& network)
    : precisions(network.nodes.size(), kFloat), made_in_bytes(network.values.size()), has_grid(network.values.size()) {}

Scheme::Scheme(const Network& network, const Demands& demands, const std::vector<Precision>& allowed)
    : Scheme(network) {
  const std::size_t count = network.nodes.size();
  const auto any = [](const ir::ValueIds& ids, const std::vector<bool>& flags) {
    return std::ranges::any_of(ids, [&](ir::ValueId id) { return flags[id]; });
  };
  const auto outputs = [&](std::size_t n) -> const ir::ValueIds& { return network.graph.nodes[n].outputs; };

  // What must not be rounded to 8 bits where it is made.
  std::vector<bool> exact(network.values.size());
  std::vector<bool> clipped(network.values.size());
  for (const ir::Port& port : network.graph.outputs) exact[port.value] = true;
  for (const auto& [id, clipping] : demands.clippings) {
    clipped[id] = true;
    if (!clipping.percentiles && (clipping.range.low > 0 || clipping.range.high < 0)) exact[id] = true;
  }
  for (std::size_t n = count; n-- > 0;) {
    const NetworkNode& node = network.nodes[n];
    const ir::Node& own = network.graph.nodes[n];
    if (own.is("Cast") && exact[own.output()]) exact[own.inputs[0]] = true;
    const bool needs_exact =
        node.role == Role::kProduct ? allowed[n].activations > 8 : node.role == Role::kMove && any(own.outputs, exact);
    for (const ir::ValueId id : node.operands) exact[id] = exact[id] || needs_exact;
  }

  // What could be made in bytes straight from an integer product.
  std::vector<bool> possible(count);
  std::vector<bool> direct(network.values.size());
  for (std::size_t n = 0; n < count; ++n) {
    const NetworkNode& node = network.nodes[n];
    if (node.role == Role::kFloat || !allowed[n].is_8_bit() || allowed[n].exact_output || any(outputs(n), exact))
      continue;
    // A range that is forced on one value must not spread to those that would share its grid.
    const bool shares = node.role == Role::kMove || node.role == Role::kClamp || node.role == Role::kScaleFree ||
                        node.role == Role::kGate;
    const bool absorbs = node.role == Role::kClamp && network.sole_reader(node.operands[0], Role::kClamp) != nullptr;
    if (shares && (any(node.operands, clipped) || (any(outputs(n), clipped) && !absorbs))) continue;
    const bool follows = node.role == Role::kProduct || any(node.operands, direct);
    possible[n] = follows || node.role == Role::kMove;  // which has less to move if its input is rounded first
    for (const ir::ValueId id : outputs(n)) direct[id] = follows;
  }

  std::vector<bool> wanted(network.values.size());
  for (std::size_t n = count; n-- > 0;) {
    const bool in_bytes = possible[n] && any(outputs(n), wanted);
    if (in_bytes || network.nodes[n].role == Role::kProduct) precisions[n] = allowed[n];
    for (const ir::ValueId id : outputs(n)) {
      made_in_bytes[id] = in_bytes;
      has_grid[id] = has_grid[id] || in_bytes;
    }
    for (const ir::ValueId id : network.nodes[n].operands) {
      wanted[id] = wanted[id] || precisions[n].activations == 8;
      has_grid[id] = has_grid[id] || is_integer(n);
    }
  }
}

bool is_absorbed(const Network& network, const Scheme& scheme, ir::ValueId id) {
  return network.sole_reader(id, Role::kClamp) != nullptr && scheme.is_integer(network.values[id].readers[0]);
}

double cost_of(const Network& network, const Scheme& scheme) {
  constexpr double kOfInput = 6;
  constexpr double kOfResult = 16;  // which also keeps layers from sharing a step
  double cost = 0;
  for (std::size_t n = 0; n < network.nodes.size(); ++n) {
    if (network.nodes[n].role == Role::kProduct) {
      cost += product_cost(network, n, scheme.precisions[n]);
      continue;
    }
    cost += static_cast<double>(network.macs(n));
    for (const ir::ValueId id : network.graph.nodes[n].outputs)
      cost += static_cast<double>(network.elements(id)) * element_cost(network, n, scheme.is_integer(n));
  }
  for (ir::ValueId id = 0; id < std::ssize(network.values); ++id) {
    if (!scheme.has_grid[id]) continue;
    const bool converted = !scheme.made_in_bytes[id] || !std::ranges::all_of(network.values[id].readers, [&](int n) {
      return scheme.is_integer(n);
    });
    if (converted)
      cost += (network.values[id].producer < 0 ? kOfInput : kOfResult) * static_cast<double>(network.elements(id));
  }
  return cost;
}

double int8_share(const Network& network, const Scheme& scheme) {
  int64_t all = 0;
  int64_t in_8_bits = 0;
  for (std::size_t n = 0; n < network.nodes.size(); ++n) {
    all += network.macs(n);
    if (scheme.precisions[n].is_8_bit()) in_8_bits += network.macs(n);
  }
  return all > 0 ? static_cast<double>(in_8_bits) / static_cast<double>(all) : 0;
}

}  // namespace tercel::quantizer
