// The part of an LSTM, GRU or plain RNN that has to go step by step, in one direction.
//
// What the input adds to the gates does not depend on the state, so it comes ready-made from a MatMul. Gates are in
// ONNX's order: input, output, forget and cell for an LSTM; update, reset and hidden for a GRU.
#include "graph/operators/families.h"

namespace tercel::ir {
namespace {

constexpr int kGatesInput = 0;      // [steps, batch, gates * hidden], with the bias
constexpr int kWeightsInput = 1;    // [hidden, gates * hidden]
constexpr int kLengthsInput = 2;    // [batch]
constexpr int kHiddenInput = 3;     // [batch, hidden]
constexpr int kCellInput = 4;       // [batch, hidden]
constexpr int kPeepholesInput = 5;  // [3 * hidden]
constexpr int kResetBiasInput = 6;  // [hidden], for a GRU that resets after its product

enum class CellKind : std::uint8_t { kRnn, kGru, kLstm };

struct CellRules {
  explicit CellRules(const Attributes& attributes)
      : kind(attributes.choice<CellKind>("cell", {"RNN", "GRU", "LSTM"})),
        gates(std::array{1, 3, 4}.at(static_cast<int>(kind))),
        limit(attributes.get("clip", kInfinity)),
        resets_after_product(attributes.flag("linear_before_reset")),
        couples_gates(attributes.flag("input_forget")) {
    const auto& names = attributes.get<std::vector<std::string>>("activations");
    const auto alphas = attributes.get("activation_alpha", std::vector<float>{});
    const auto betas = attributes.get("activation_beta", std::vector<float>{});
    same_length(std::ssize(names), static_cast<int>(kind) + 1, "the numbers of activations given and needed");
    for (std::size_t i = 0; i < names.size(); ++i) {
      const Attributes name = {{"activation", names[i]}};
      constexpr std::array kKinds = {Unary::kSigmoid,     Unary::kTanh, Unary::kClip,    Unary::kLeakyRelu,
                                     Unary::kHardSigmoid, Unary::kElu,  Unary::kSoftplus};
      UnaryFunction function{kKinds.at(name.choice("activation", {"Sigmoid", "Tanh", "Relu", "LeakyRelu", "HardSigmoid",
                                                                  "Elu", "Softplus"})),
                             i < alphas.size() ? alphas[i] : 0, i < betas.size() ? betas[i] : 0};
      if (function.kind == Unary::kClip) function = {Unary::kClip, 0, kInfinity};
      if (function.kind == Unary::kElu) function.beta = 1;
      activations.push_back(function);
    }
  }

  CellKind kind;
  int64_t gates;
  float limit;
  bool resets_after_product;
  bool couples_gates;
  std::vector<UnaryFunction> activations;
};

Types infer_recurrence(const Call& call) {
  const CellRules rules(call.attributes());
  call.expect_rank(kWeightsInput, 2, 2);
  const int64_t hidden = call.shape(kWeightsInput)[0];
  if (hidden < 1) unsupported("the size of the state must be fixed and positive");
  call.expect_shape(kGatesInput, {kFreeAxis, kFreeAxis, rules.gates * hidden});
  const int64_t batch = call.shape()[1];
  const std::array<Shape, 7> shapes = {{call.shape(),
                                        {hidden, rules.gates * hidden},
                                        {batch},
                                        {batch, hidden},
                                        {batch, hidden},
                                        {3 * hidden},
                                        {hidden}}};
  for (int i = 0; i < call.input_count(); ++i) {
    if (!call.has(i)) continue;
    call.expect_shape(i, shapes.at(i));
    if (i != kLengthsInput) call.expect_float(i);
  }
  const Type state = {call.dtype(), {batch, hidden}};
  return {{call.dtype(), {call.shape()[0], batch, hidden}}, state, state};
}

class Cell {
 public:
  explicit Cell(const Call& call)
      : rules_(call.attributes()),
        size_(call.shape(kWeightsInput)[0]),
        weights_(call.tensor(kWeightsInput).values<float>().data()),
        peepholes_(numbers_or_zeros(call, kPeepholesInput, 3 * size_)),
        reset_bias_(numbers_or_zeros(call, kResetBiasInput, size_)),
        gates_(rules_.gates * size_),
        scratch_(size_) {}

  static std::vector<float> numbers_or_zeros(const Call& call, int input, int64_t count) {
    return call.has(input) ? to_vector<float>(call.tensor(input)) : std::vector<float>(count);
  }

  void step(const float* from_input, float* hidden, float* cell) {
    std::copy_n(from_input, gates_.size(), gates_.begin());
    if (rules_.kind == CellKind::kGru) {
      step_gru(hidden);
      return;
    }
    add_product(hidden, 0, rules_.gates, gate(0));
    if (rules_.kind == CellKind::kLstm) {
      step_lstm(hidden, cell);
    } else {
      activate(0, gate(0));
      std::copy_n(gate(0), size_, hidden);
    }
  }

 private:
  float* gate(int64_t index) { return gates_.data() + index * size_; }

  // Adds state x weights, for `count` gates from `first` on. Several rows at a time spare loads and stores of the sums.
  void add_product(const float* state, int64_t first, int64_t count, float* __restrict sums) const {
    const auto add_rows = [&]<int kRows>(int64_t row) {
      const int64_t stride = std::ssize(gates_);
      const float* weights = weights_ + row * stride + first * size_;
      std::array<float, kRows> factors{};
      std::copy_n(state + row, kRows, factors.begin());
      for (int64_t i = 0, end = count * size_; i < end; ++i) {
        float sum = sums[i];
        for (int k = 0; k < kRows; ++k) sum += factors[k] * weights[k * stride + i];
        sums[i] = sum;
      }
    };
    int64_t row = 0;
    for (; row + 8 <= size_; row += 8) add_rows.operator()<8>(row);
    for (; row < size_; ++row) add_rows.operator()<1>(row);
  }

  void activate(int which, float* numbers) const {
    if (rules_.limit < kInfinity) apply_unary({Unary::kClip, -rules_.limit, rules_.limit}, numbers, numbers, size_);
    apply_unary(rules_.activations[which], numbers, numbers, size_);
  }

  void step_gru(float* hidden) {
    add_product(hidden, 0, 2, gate(0));
    activate(0, gate(0));
    activate(0, gate(1));
    if (rules_.resets_after_product) {
      scratch_ = reset_bias_;
      add_product(hidden, 2, 1, scratch_.data());
      for (int64_t i = 0; i < size_; ++i) gate(2)[i] += gate(1)[i] * scratch_[i];
    } else {
      for (int64_t i = 0; i < size_; ++i) scratch_[i] = gate(1)[i] * hidden[i];
      add_product(scratch_.data(), 2, 1, gate(2));
    }
    activate(1, gate(2));
    for (int64_t i = 0; i < size_; ++i) hidden[i] = (1 - gate(0)[i]) * gate(2)[i] + gate(0)[i] * hidden[i];
  }

  void step_lstm(float* hidden, float* cell) {
    const auto open = [&](int64_t index) {
      for (int64_t i = 0; i < size_; ++i) gate(index)[i] += peepholes_[index * size_ + i] * cell[i];
      activate(0, gate(index));
    };
    open(0);
    open(2);
    for (int64_t i = 0; i < size_ && rules_.couples_gates; ++i) gate(2)[i] = 1 - gate(0)[i];
    activate(1, gate(3));
    for (int64_t i = 0; i < size_; ++i) cell[i] = gate(2)[i] * cell[i] + gate(0)[i] * gate(3)[i];
    open(1);
    apply_unary(rules_.activations[2], cell, hidden, size_);
    for (int64_t i = 0; i < size_; ++i) hidden[i] *= gate(1)[i];
  }

  CellRules rules_;
  int64_t size_;
  const float* weights_;
  std::vector<float> peepholes_;
  std::vector<float> reset_bias_;
  std::vector<float> gates_;
  std::vector<float> scratch_;
};

void evaluate_recurrence(const Call& call, std::span<Tensor> outputs) {
  const int64_t steps = call.shape()[0];
  const int64_t batch = call.shape()[1];
  const int64_t size = call.shape(kWeightsInput)[0];
  const Ints lengths = call.has(kLengthsInput) ? to_vector<int64_t>(call.tensor(kLengthsInput)) : Ints(batch, steps);
  const bool reverse = call.attributes().flag("reverse");
  std::array states = {Cell::numbers_or_zeros(call, kHiddenInput, batch * size),
                       Cell::numbers_or_zeros(call, kCellInput, batch * size)};
  const float* gates = call.tensor(kGatesInput).values<float>().data();
  const std::span<float> sequence = outputs[0].values<float>();
  std::ranges::fill(sequence, 0.F);
  Cell cell(call);
  for (int64_t item = 0; item < batch; ++item) {
    const int64_t length = lengths[item];
    if (length < 0 || length > steps) invalid_argument("a sequence of {} steps is given the length {}", steps, length);
    for (int64_t step = 0; step < length; ++step) {
      const int64_t row = (reverse ? length - 1 - step : step) * batch + item;
      cell.step(gates + row * call.shape()[2], &states[0][item * size], &states[1][item * size]);
      std::copy_n(&states[0][item * size], size, &sequence[row * size]);
    }
  }
  for (std::size_t i = 1; i < outputs.size(); ++i) assign(outputs[i], states.at(i - 1));
}

}  // namespace

void define_recurrence(OperatorTable& table) {
  // The outputs are every step's hidden state, the last one, and the last cell state.
  table.push_back({.name = "Recurrence",
                   .min_inputs = 2,
                   .max_inputs = 7,
                   .parameters = {kLengthsInput},
                   .attributes = {"activation_alpha", "activation_beta", "activations", "cell", "clip", "input_forget",
                                  "linear_before_reset", "reverse"},
                   .infer = infer_recurrence,
                   .evaluate = evaluate_recurrence});
}

}  // namespace tercel::ir
