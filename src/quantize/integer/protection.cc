// A node's damage is what the outputs suffer if it alone works on integers. First, operators between the products may
// go over to real numbers, which costs no 8-bit multiplications. Then products may get 16 bits.
#include "quantize/integer/protection.h"

#include <cmath>

#include "quantize/integer/judge.h"

namespace tercel::quantizer {
namespace {

// What more precision may cost while the worst output is below `snr`.
struct Urgency {
  double snr;          // dB
  double least_share;  // of the MACs, that stay in 8 bits
  double most_time;    // beside the float model's
  double price;        // the dB that doubling the time must gain
};
constexpr auto kUrgencies =
    std::to_array<Urgency>({{3, 0, kInfinity, 1}, {10, 0.75, 0.8, 2}, {20, 0.75, 0.72, 8}, {30, 0.9, 0.72, 8}});

const Urgency* urgency_of(const Damage& damage) {
  const auto* found = std::ranges::upper_bound(kUrgencies, decibels(damage.max()), {}, &Urgency::snr);
  return found != kUrgencies.end() ? found : nullptr;
}

class Protector {
 public:
  Protector(const Network& network, const Demands& demands, const Calibration& calibration, Builder& builder,
            const Worker& worker)
      : network_(network),
        demands_(demands),
        builder_(builder),
        worker_(worker),

        kept_back_(calibration.kept_back),
        judge_(network, builder.build(Scheme(network), std::vector<Grid>(network.values.size())), calibration.tests,
               worker),
        float_cost_(cost_of(network, Scheme(network))),
        allowed_(first_precisions(demands)) {}

  Scheme run(std::vector<std::string>& notes) {
    if (judge_.has_cases()) {
      choose_equalization();
      std::vector<Remedy> remedies;
      for (const bool products : {false, true}) {
        if (urgency_of(damage_) == nullptr) break;
        find_remedies(products, remedies);
        improve(remedies);
      }
      improve(remedies);
    }
    // 16 bits give the same bytes on every CPU, but may take longer than floats.
    constexpr double kClearlyFaster = 0.6;
    if (go_float(kClearlyFaster, [](const Precision& precision) { return !precision.is_8_bit(); }))
      notes.emplace_back("the layers that need more than 8 bits stay in float: in 16, the model would be too slow");
    if (go_float(1, [](const Precision&) { return true; })) {
      notes.emplace_back(
          "the layers stay in float, since integers would make this model slower; to have them anyway, give the script "
          "quantization_param({*}, precision_mode=a8_w8)");
    }
    return scheme(allowed_);
  }

 private:
  struct Remedy {
    std::size_t node;
    Precision precision;
    Damage healed;
    double merit = 0;  // healed, over what it costs
  };

  Scheme scheme(const std::vector<Precision>& allowed) const {
    Scheme result(network_, demands_, allowed);
    result.equalization = equalization_;
    return result;
  }
  double cost(const std::vector<Precision>& allowed) const { return cost_of(network_, scheme(allowed)); }
  bool is_product(std::size_t node) const { return network_.nodes[node].role == Role::kProduct; }

  std::vector<Precision> with(std::size_t node, Precision precision) const {
    std::vector<Precision> allowed = allowed_;
    allowed[node] = precision;
    return allowed;
  }

  Damage measure(const std::vector<Precision>& allowed) {
    const Scheme whole = scheme(allowed);
    return judge_(builder_.build(whole, builder_.grids_for(whole)), judge_.test_count());
  }

  // If the model would take over that share of the float model's time, puts products in float that are `chosen`.
  bool go_float(double share, const std::function<bool(const Precision&)>& chosen) {
    if (cost(allowed_) <= share * float_cost_) return false;
    std::vector<Precision> fewer = allowed_;
    for (std::size_t n = 0; n < fewer.size(); ++n) {
      if (is_product(n) && !demands_.nodes[n].precision && chosen(fewer[n])) fewer[n] = kFloat;
    }
    if (cost(fewer) >= cost(allowed_)) return false;
    allowed_ = fewer;
    return true;
  }

  // Networks differ in how well a channel's range on some samples foretells that on others.
  void choose_equalization() {
    constexpr std::array<Equalization, 3> kChoices = {{{3, 0.75}, {1, 1}, {1, 0}}};
    Equalization best;
    for (const Equalization& choice : kChoices) {
      equalization_ = choice;
      const Damage now = measure(allowed_);
      constexpr double kClearlyLess = 0.85;
      if (damage_.size() == 0 || now.sum() < kClearlyLess * damage_.sum())
        std::tie(best, damage_) = std::pair(choice, now);
      const bool done = !kept_back_ || urgency_of(damage_) == nullptr || &choice == &kChoices.back();
      const int64_t tried = &choice - kChoices.data() + 1;
      worker_.progress({"Rounding weights", tried, done ? tried : std::ssize(kChoices)});
      if (done) break;
    }
    equalization_ = best;
  }

  void improve(const std::vector<Remedy>& remedies) {
    const std::vector<Precision> before = allowed_;
    const std::map<std::size_t, Damage> healed = healed_;
    apply(remedies);
    if (allowed_ == before) return;
    const Damage now = measure(allowed_);
    if (now.sum() < damage_.sum()) {
      damage_ = now;
    } else {
      allowed_ = before;
      healed_ = healed;
    }
  }

  // Adds those for the products, or for the operators between them, and puts the best first.
  void find_remedies(bool products, std::vector<Remedy>& remedies) {
    const Scheme present = scheme(allowed_);
    std::vector<std::size_t> suspects;
    for (std::size_t n = 0; n < allowed_.size(); ++n) {
      const Role role = network_.nodes[n].role;
      const bool rounds = role != Role::kMove && role != Role::kClamp;
      if (present.is_integer(n) && rounds && is_product(n) == products && !demands_.nodes[n].precision)
        suspects.push_back(n);
    }
    if (suspects.empty()) return;
    // Large models are tried on fewer samples, and the result is scaled to all of them.
    constexpr double kAffordable = 4e11;
    const auto affordable = static_cast<std::size_t>(kAffordable / float_cost_ / static_cast<double>(suspects.size()));
    const std::size_t samples = std::min(std::max<std::size_t>(affordable, 2), judge_.test_count());
    const std::vector<Grid> grids = builder_.grids_for(present);
    const Damage scale = damage_ / (judge_(builder_.build(present, grids), samples) + 1e-30);
    const auto damage_of = [&](std::size_t node, Precision precision) -> Damage {
      Scheme alone(network_);
      alone.precisions[node] = precision;
      alone.made_in_bytes[network_.graph.nodes[node].output()] = !products;
      return judge_(builder_.build(alone, grids), samples) * scale;
    };

    const double present_cost = cost_of(network_, present);
    const auto offer = [&](std::size_t node, Precision precision, const Damage& healed) {
      const double extra = std::max(cost(with(node, precision)) - present_cost, 1e-4 * present_cost);
      remedies.push_back({node, precision, healed, healed.sum() / extra});
    };
    for (std::size_t i = 0; i < suspects.size(); ++i) {
      const std::size_t node = suspects[i];
      const Damage all = damage_of(node, {});
      offer(node, products ? Precision{16, 16} : kFloat, all);
      // One side is often to blame, and costs half.
      constexpr double kWorthALook = 0.1;
      if (products && remedies.back().merit * present_cost > kWorthALook * damage_.sum()) {
        const Damage of_weights = damage_of(node, {16, 8});
        offer(node, {8, 16}, of_weights);
        offer(node, {16, 8}, all - of_weights);
      }
      worker_.progress({products ? "Trying each layer" : "Trying each activation", static_cast<int64_t>(i + 1),
                        std::ssize(suspects)});
    }
    std::ranges::sort(remedies, {}, [](const Remedy& one) {
      return std::tuple(-one.merit, one.node, one.precision.activations, one.precision.weights);
    });
  }

  void apply(const std::vector<Remedy>& remedies) {
    // What is measured of the whole cannot pass the signal, so the sum of its parts may be the better figure.
    const Scheme present = scheme(allowed_);
    Damage left(damage_.size());
    for (const Remedy& remedy : remedies) {
      const bool heals_all = remedy.precision.activations > 8 && remedy.precision.weights > 8;
      if (heals_all && present.precisions[remedy.node].is_8_bit()) left += remedy.healed;
    }
    for (std::size_t j = 0; j < left.size(); ++j) left[j] = left[j] > 1 ? std::max(left[j], damage_[j]) : damage_[j];
    for (const Remedy& remedy : remedies) {
      const Urgency* urgency = urgency_of(left);
      if (urgency == nullptr) return;
      const Precision& now = allowed_[remedy.node];
      if (remedy.precision == now || !present.is_integer(remedy.node)) continue;
      if (remedy.precision.activations < now.activations || remedy.precision.weights < now.weights) continue;
      const Damage& earlier = healed_.try_emplace(remedy.node, left.size()).first->second;
      Damage after = left - remedy.healed + earlier;
      // Each damage was measured with some error, and no one remedy is trusted to heal all.
      for (std::size_t j = 0; j < after.size(); ++j) after[j] = std::max(after[j], left[j] / 30);
      const Scheme trial = scheme(with(remedy.node, remedy.precision));
      const double trial_cost = cost_of(network_, trial);
      const double slowdown = trial_cost / cost(allowed_);
      if (slowdown > 1 && trial_cost > urgency->most_time * float_cost_) continue;
      const double gain = decibels(after.sum() / left.sum());
      constexpr double kLeastGain = 0.01;  // dB
      const bool keeps_share =
          !is_product(remedy.node) || !now.is_8_bit() || int8_share(network_, trial) >= urgency->least_share;
      if (gain < std::max(urgency->price * std::log2(slowdown), kLeastGain) || !keeps_share) continue;
      allowed_[remedy.node] = remedy.precision;
      healed_[remedy.node] = remedy.healed;
      left = after;
    }
  }

  const Network& network_;
  const Demands& demands_;
  Builder& builder_;
  const Worker& worker_;

  bool kept_back_;
  Judge judge_;
  double float_cost_;
  std::vector<Precision> allowed_;
  Equalization equalization_;
  Damage damage_;                         // with those
  std::map<std::size_t, Damage> healed_;  // by the remedy that a node has been given
};

}  // namespace

std::vector<Precision> first_precisions(const Demands& demands) {
  std::vector<Precision> precisions;
  for (const LayerOptions& options : demands.nodes) precisions.push_back(options.precision.value_or(Precision()));
  return precisions;
}

Scheme protect(const Network& network, const Demands& demands, const Calibration& calibration, Builder& builder,
               const Worker& worker, std::vector<std::string>& notes) {
  return Protector(network, demands, calibration, builder, worker).run(notes);
}

}  // namespace tercel::quantizer
