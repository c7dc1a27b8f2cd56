// The part of an LSTM, GRU or plain RNN that has to go step by step, in one direction.
//
// What the input adds to the gates does not depend on the state, so it comes ready-made from a MatMul. Gates are in
// ONNX's order: input, output, forget and cell for an LSTM; update, reset and hidden for a GRU.
#include "graph/operators/recurrence.h"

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

std::vector<float> numbers_or_zeros(const Call& call, int input, int64_t count) {
  return call.has(input) ? to_vector<float>(call.tensor(input)) : std::vector<float>(count);
}

// The cells of a whole batch, which share each pass over the weights.
class Cells {
 public:
  Cells(const Call& call, const RecurrenceArithmetic& arithmetic)
      : rules_(call.attributes()),
        arithmetic_(arithmetic),
        size_(call.shape(kWeightsInput)[0]),
        peepholes_(numbers_or_zeros(call, kPeepholesInput, 3 * size_)),
        reset_bias_(numbers_or_zeros(call, kResetBiasInput, size_)),
        gates_(call.shape()[1] * rules_.gates * size_),
        reset_hidden_(call.shape()[1] * size_) {}

  // `from_input` has each item's gates, or null for an item whose sequence has ended.
  void step(std::span<const float* const> from_input, float* hidden, float* cell) {
    const auto for_each_item = [&](const auto& body) {
      for (int64_t item = 0; item < std::ssize(from_input); ++item) {
        input_ = from_input[item];
        item_gates_ = &gates_[item * rules_.gates * size_];
        if (input_ != nullptr) body(item * size_);
      }
    };
    if (rules_.kind != CellKind::kGru) {
      arithmetic_.multiply(hidden, 0, rules_.gates, gates_.data());
      for_each_item([&](int64_t first) {
        rules_.kind == CellKind::kLstm ? step_lstm(hidden + first, cell + first) : step_rnn(hidden + first);
      });
      return;
    }
    arithmetic_.multiply(hidden, 0, 2, gates_.data());
    for_each_item([&](int64_t first) {
      add_input(0, 2);
      activate(0, 0, 2);
      for (int64_t i = 0; i < size_; ++i) reset_hidden_[first + i] = gate(1)[i] * hidden[first + i];
    });
    arithmetic_.multiply(rules_.resets_after_product ? hidden : reset_hidden_.data(), 2, 1, gates_.data());
    for_each_item([&](int64_t first) { finish_gru(hidden + first); });
  }

 private:
  float* gate(int64_t index) const { return item_gates_ + index * size_; }

  void add_input(int64_t first, int64_t count) const {
    std::transform(gate(first), gate(first + count), input_ + first * size_, gate(first), std::plus<>());
  }

  void activate(int which, int64_t first, int64_t count = 1) const {
    if (rules_.limit < kInfinity)
      arithmetic_.apply({Unary::kClip, -rules_.limit, rules_.limit}, gate(first), gate(first), count * size_);
    arithmetic_.apply(rules_.activations[which], gate(first), gate(first), count * size_);
  }

  void step_rnn(float* hidden) const {
    add_input(0, 1);
    activate(0, 0);
    std::copy_n(gate(0), size_, hidden);
  }

  void finish_gru(float* hidden) const {
    if (rules_.resets_after_product) {
      for (int64_t i = 0; i < size_; ++i) gate(2)[i] = gate(1)[i] * (gate(2)[i] + reset_bias_[i]);
    }
    add_input(2, 1);
    activate(1, 2);
    for (int64_t i = 0; i < size_; ++i) hidden[i] = (1 - gate(0)[i]) * gate(2)[i] + gate(0)[i] * hidden[i];
  }

  void step_lstm(float* hidden, float* cell) const {
    const auto open = [&](int64_t index) {
      for (int64_t i = 0; i < size_; ++i) gate(index)[i] += peepholes_[index * size_ + i] * cell[i];
      activate(0, index);
    };
    add_input(0, 4);
    open(0);
    open(2);
    for (int64_t i = 0; i < size_ && rules_.couples_gates; ++i) gate(2)[i] = 1 - gate(0)[i];
    activate(1, 3);
    for (int64_t i = 0; i < size_; ++i) cell[i] = gate(2)[i] * cell[i] + gate(0)[i] * gate(3)[i];
    open(1);
    arithmetic_.apply(rules_.activations[2], cell, hidden, size_);
    for (int64_t i = 0; i < size_; ++i) hidden[i] *= gate(1)[i];
  }

  CellRules rules_;
  const RecurrenceArithmetic& arithmetic_;
  int64_t size_;
  std::vector<float> peepholes_;
  std::vector<float> reset_bias_;
  std::vector<float> gates_;
  std::vector<float> reset_hidden_;
  const float* input_ = nullptr;  // of the item in hand
  float* item_gates_ = nullptr;
};

void evaluate_recurrence(const Call& call, std::span<Tensor> outputs) {
  const int64_t size = call.shape(kWeightsInput)[0];
  const int64_t width = call.shape(kWeightsInput)[1];
  const auto multiply = [&](const float* states, int64_t first, int64_t count, float* products) {
    for (int64_t item = 0; item < call.shape()[1]; ++item) {
      float* __restrict sums = products + item * width + first * size;
      std::fill_n(sums, count * size, 0.F);
      const float* weights = call.tensor(kWeightsInput).values<float>().data() + first * size;
      for (int64_t row = 0; row < size; ++row, weights += width) {
        const float factor = states[item * size + row];
        for (int64_t i = 0; i < count * size; ++i) sums[i] += factor * weights[i];
      }
    }
  };
  run_recurrence(call, outputs, {multiply, apply_unary});
}

}  // namespace

void run_recurrence(const Call& call, std::span<Tensor> outputs, const RecurrenceArithmetic& arithmetic) {
  const int64_t steps = call.shape()[0];
  const int64_t batch = call.shape()[1];
  const int64_t size = call.shape(kWeightsInput)[0];
  const Ints lengths = call.has(kLengthsInput) ? to_vector<int64_t>(call.tensor(kLengthsInput)) : Ints(batch, steps);
  for (const int64_t length : lengths) {
    if (length < 0 || length > steps) invalid_argument("a sequence of {} steps is given the length {}", steps, length);
  }
  const bool reverse = call.attributes().flag("reverse");
  std::array states = {numbers_or_zeros(call, kHiddenInput, batch * size),
                       numbers_or_zeros(call, kCellInput, batch * size)};
  const float* gates = call.tensor(kGatesInput).values<float>().data();
  const std::span<float> sequence = outputs[0].values<float>();
  std::ranges::fill(sequence, 0.F);
  Cells cells(call, arithmetic);
  std::vector<const float*> from_input(batch);
  for (int64_t step = 0; step < steps; ++step) {
    const auto row = [&](int64_t item) { return (reverse ? lengths[item] - 1 - step : step) * batch + item; };
    for (int64_t item = 0; item < batch; ++item)
      from_input[item] = step < lengths[item] ? gates + row(item) * call.shape()[2] : nullptr;
    cells.step(from_input, states[0].data(), states[1].data());
    for (int64_t item = 0; item < batch; ++item) {
      if (step < lengths[item]) std::copy_n(&states[0][item * size], size, &sequence[row(item) * size]);
    }
  }
  for (std::size_t i = 1; i < outputs.size(); ++i) assign(outputs[i], states.at(i - 1));
}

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
