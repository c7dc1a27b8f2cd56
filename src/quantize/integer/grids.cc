// Values that operators only move about are one "storage", with one scale and zero point. Channels that must have one
// factor are one "thread". A cell is the part of a thread that lies in a storage.
#include "quantize/integer/grids.h"

#include <cmath>
#include <numeric>

namespace tercel::quantizer {
namespace {

constexpr int kTop = 255;

class DisjointSets {
 public:
  explicit DisjointSets(std::size_t count) : parents_(count) { std::iota(parents_.begin(), parents_.end(), 0); }

  int find(int member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }
  void join(int a, int b) { parents_[find(a)] = find(b); }

 private:
  std::vector<int> parents_;
};

struct Cell {
  Range range;
  std::vector<std::pair<float, float>> bins;  // numbers, and how many there are of each
  float step = 0;
  float factor = 1;  // the step that it needs, over the scale
};

struct Storage {
  std::map<int, Cell> cells;  // by thread
  std::optional<Range> forced;
  bool read_densely = false;  // by a product that sums over channels
  int zero_point = 0;
  float scale = 0;
};

float step_for(Range range, int zero_point) {
  return std::max(range.high > 0 ? range.high / static_cast<float>(kTop - zero_point) : 0,
                  range.low < 0 ? -range.low / static_cast<float>(zero_point) : 0);
}

// That which makes the steps finest.
int best_zero_point(const std::vector<Range>& ranges) {
  if (std::ranges::none_of(ranges, [](Range range) { return range.low < 0; })) return 0;
  int best = 0;
  double least = std::numeric_limits<double>::infinity();
  for (int zero_point = 1; zero_point < kTop; ++zero_point) {
    double cost = 0;
    for (const Range range : ranges) cost += std::log(std::max(step_for(range, zero_point), 1e-30F));
    if (cost < least) std::tie(least, best) = std::pair(cost, zero_point);
  }
  return best;
}

// The step with the least squared error: a finer one clips the rarest numbers.
float best_step(const Cell& cell, int zero_point) {
  constexpr int kTrials = 20;
  constexpr float kShrinking = 0.94F;
  float best = 0;
  float least = std::numeric_limits<float>::infinity();
  float step = step_for(cell.range, zero_point);
  for (int trial = 0; trial < kTrials && step > 0; ++trial, step *= kShrinking) {
    const float per_step = 1 / step;
    float error = 0;
    for (const auto& [number, count] : cell.bins) {
      const float steps = number * per_step + static_cast<float>(zero_point);
      const float beyond = std::max({steps - kTop, -steps, 0.F});
      error += count * (beyond * beyond + std::min(number * per_step * number * per_step, 1.F / 12));
    }
    error *= std::pow(kShrinking, 2.F * static_cast<float>(trial));
    if (error >= least) break;
    std::tie(least, best) = std::pair(error, step);
  }
  return best;
}

// Beyond these, the activation that alone reads the value gives all but the same.
Range telling_range(const Network& network, ir::ValueId id) {
  const ir::Node* reader = network.sole_reader(id, Role::kTable);
  switch (reader == nullptr ? Unary::kIdentity : reader->op->unary({network.sized, *reader}).kind) {
    case Unary::kSigmoid: return {-8, 8};
    case Unary::kTanh: return {-4, 4};
    case Unary::kHardSwish: return {-3, kInfinity};
    case Unary::kGelu:
    case Unary::kGeluTanh: return {-4, kInfinity};
    case Unary::kElu:
    case Unary::kSoftplus:
    case Unary::kSwish:
    case Unary::kMish: return {-8, kInfinity};
    default: return {-kInfinity, kInfinity};
  }
}

void choose_steps(Storage& storage, float strength) {
  std::vector<Range> ranges;
  for (const auto& [thread, cell] : storage.cells) ranges.push_back(storage.forced.value_or(cell.range));
  storage.zero_point = best_zero_point(ranges);
  float coarsest = 0;
  for (auto& [thread, cell] : storage.cells) {
    cell.step = storage.forced ? step_for(*storage.forced, storage.zero_point) : best_step(cell, storage.zero_point);
    coarsest = std::max(coarsest, cell.step);
  }
  constexpr float kSmallestStep = 1e-20F;
  constexpr float kWidestRatio = 1024;
  constexpr float kOfSilentChannel = 1.F / 16;
  storage.scale = coarsest > kSmallestStep ? coarsest : 1.F / kTop;
  for (auto& [thread, cell] : storage.cells) {
    const float ratio = cell.step > 0 ? std::max(cell.step / storage.scale, 1 / kWidestRatio) : kOfSilentChannel;
    cell.factor = storage.cells.size() > 1 ? std::pow(ratio, storage.read_densely ? strength : 1) : 1;
  }
}

class GridChooser {
 public:
  GridChooser(const Network& network, const Scheme& scheme, const Calibration& calibration)
      : network_(network),
        scheme_(scheme),
        calibration_(calibration),

        storage_of_(network.values.size()),
        threads_(network.lanes) {}

  std::vector<Grid> run(const Demands& demands) {
    join(demands);
    ir::ValueIds ids;
    for (ir::ValueId id = 0; id < std::ssize(network_.values); ++id) {
      if (scheme_.has_grid[id]) ids.push_back(id);
    }
    for (const ir::ValueId id : ids) {
      if (!is_absorbed(network_, scheme_, id)) gather(id);
    }
    std::vector<float> factors(network_.lanes);
    for (auto& [root, storage] : storages_) {
      choose_steps(storage, scheme_.equalization.strength);
      for (const auto& [thread, cell] : storage.cells) factors[thread] = std::max(factors[thread], cell.factor);
    }
    std::vector<Grid> grids(network_.values.size());
    for (const ir::ValueId id : ids) {
      const Storage& storage = storages_.at(storage_of_.find(id));
      Grid& grid = grids[id] = {storage.scale, storage.zero_point};
      for (int c = 0; c < network_.values[id].channels; ++c) grid.factors.push_back(factors[thread_of(id, c)]);
      if (std::ranges::count(grid.factors, grid.factors[0]) == std::ssize(grid.factors))
        grid.scale *= std::exchange(grid.factors, {})[0];
    }
    return grids;
  }

 private:
  int thread_of(ir::ValueId id, int channel) { return threads_.find(network_.values[id].first_lane + channel); }

  void join_channels(ir::ValueId id) {
    for (int c = 1; c < network_.values[id].channels; ++c) threads_.join(thread_of(id, c), thread_of(id, 0));
  }

  void join(const Demands& demands) {
    // An input has one scale, so that callers can ask to give it quantized.
    for (const ir::Port& port : network_.graph.inputs) join_channels(port.value);
    for (const auto& [id, range] : calibration_.forced) join_channels(id);
    for (std::size_t n = 0; n < network_.nodes.size(); ++n) {
      const NetworkNode& node = network_.nodes[n];
      if (!scheme_.is_integer(n)) continue;
      for (const auto& [a, b] : node.ties) threads_.join(a, b);
      for (const ir::ValueId operand : node.operands) {
        if (!demands.nodes[n].equalize) join_channels(operand);
        if (node.role != Role::kMove && node.role != Role::kClamp) continue;
        for (const ir::ValueId output : network_.graph.nodes[n].outputs) storage_of_.join(operand, output);
      }
    }
  }

  void gather(ir::ValueId id) {
    const NetworkValue& value = network_.values[id];
    const Spread& spread = calibration_.spreads.at(id);
    Storage& storage = storages_[storage_of_.find(id)];
    if (const auto forced = calibration_.forced.find(id); forced != calibration_.forced.end())
      storage.forced = {std::min(forced->second.low, 0.F), std::max(forced->second.high, 0.F)};
    for (const int n : value.readers)
      storage.read_densely |= network_.nodes[n].role == Role::kProduct && network_.nodes[n].product.depth > 1;

    const Range telling = telling_range(network_, id);
    const Range whole{std::max(spread.range().low, telling.low), std::min(spread.range().high, telling.high)};
    const bool tied = thread_of(id, 0) == thread_of(id, value.channels - 1);
    const std::vector<float> headroom =
        tied ? std::vector<float>(value.channels, 1) : spread.headroom(scheme_.equalization.margin);
    for (int c = 0; c < value.channels; ++c) {
      const auto expected = [&](float number) { return std::clamp(number * headroom[c], whole.low, whole.high); };
      Cell& cell = storage.cells[thread_of(id, c)];
      cell.range = {std::min(cell.range.low, expected(spread.range(c).low)),
                    std::max(cell.range.high, expected(spread.range(c).high))};
      for (const auto& [number, count] : spread.bins(c)) cell.bins.emplace_back(expected(number), count);
    }
  }

  const Network& network_;
  const Scheme& scheme_;
  const Calibration& calibration_;

  DisjointSets storage_of_;
  DisjointSets threads_;
  std::map<int, Storage> storages_;
};

}  // namespace

ir::Value Grid::storage(int bits) const {
  constexpr int kFiner = 64;
  if (bits == 8) return {.dtype = DType::kUint8, .quantization = Quantization{{scale}, {zero_point}}};
  // The middle of the range stays where it is, unless that would waste the half of it on numbers that cannot come.
  const std::int32_t zero = zero_point == 0 ? 0 : 0x8000 + (zero_point - 128) * kFiner;
  return {.dtype = DType::kUint16, .quantization = Quantization{{scale / kFiner}, {zero}}};
}

Grid grid_for(Range range) {
  const int zero_point = best_zero_point({range});
  const float step = step_for(range, zero_point);
  return {std::isnormal(step) ? step : 1, zero_point};
}

std::vector<Grid> choose_grids(const Network& network, const Demands& demands, const Scheme& scheme,
                               const Calibration& calibration) {
  return GridChooser(network, scheme, calibration).run(demands);
}

}  // namespace tercel::quantizer
