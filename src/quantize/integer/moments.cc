#include "quantize/integer/moments.h"

#include <cmath>

#include "quantize/sample_reader.h"

namespace tercel::quantizer {
namespace {

constexpr int64_t kWidestBlock = 576;
constexpr int64_t kRowsAtOnce = 128;  // also the most that a sample gives: neighbouring pixels say little that is new
constexpr int64_t kEnoughRows = 256 * kRowsAtOnce;

Model squaring_model(int64_t width) {
  ir::Graph graph;
  const ir::ValueId rows = graph.add_input("rows", DType::kFloat32, {kRowsAtOnce, width});
  graph.outputs.push_back({"square", graph.add("MatMul", {graph.add_transpose(rows, {1, 0}), rows})});
  return load(Graph(std::move(graph)), {.threads = 1});
}

}  // namespace

bool Moments::suit(const Product& product, const ir::Node& node) {
  return !node.is("ConvTranspose") && product.taps <= kWidestBlock && product.columns() > 1;
}

Moments::Moments(Product product, SquaringModels& models) : product_(std::move(product)) {
  const int64_t channels = divide_up(product_.depth, divide_up(product_.depth, kWidestBlock / product_.taps));
  for (int64_t group = 0; group < product_.groups; ++group) {
    for (int64_t first = 0; first < product_.depth; first += channels) {
      const int64_t width = std::min(channels, product_.depth - first) * product_.taps;
      blocks_.push_back({group, first * product_.taps, width, std::vector<float>(kRowsAtOnce * width),
                         std::vector<double>(width), std::vector<float>(width * (width + 1) / 2)});
      if (!models.contains(width)) models.emplace(width, squaring_model(width));
    }
  }
}

void Moments::add(const Tensor& input, const SquaringModels& models) {
  const int64_t channels = input.shape().back();
  // The sample's size may not be that which the window was worked out for.
  ir::Window window = product_.window;
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    ir::WindowAxis& along = window[axis];
    along.input = input.shape()[axis + 1];
    along.output =
        std::max<int64_t>(along.input + along.pad_before + along.pad_after - along.extent(), 0) / along.stride + 1;
  }
  const int64_t pixels = element_count(each(window, &ir::WindowAxis::input));
  const int64_t images = pixels > 0 ? static_cast<int64_t>(input.size()) / channels / pixels : 0;
  const int64_t places = images * element_count(each(window, &ir::WindowAxis::output));
  Ints position(window.size());
  std::vector<const float*> taps(product_.taps);
  for (int64_t i = 0; i < std::min(places, kRowsAtOnce) && count_ < kEnoughRows; ++i) {
    constexpr double kGoldenRatio = 0.6180339887498949;  // whose multiples are spread evenly, and never in step
    const double fraction = std::fmod(static_cast<double>(count_) * kGoldenRatio, 1);
    int64_t place = places <= kRowsAtOnce ? i : static_cast<int64_t>(fraction * static_cast<double>(places));
    for (std::size_t axis = window.size(); axis-- > 0; place /= window[axis].output)
      position[axis] = place % window[axis].output;
    std::ranges::fill(taps, nullptr);
    for_each_tap(window, position, &ir::WindowAxis::input, [&](int64_t tap, int64_t pixel) {
      taps[tap] = &input.values<float>()[(place * pixels + pixel) * channels];
    });
    add_row(taps);
    if (waiting_ == kRowsAtOnce) flush(models);
  }
}

void Moments::add_row(const std::vector<const float*>& taps) {
  const auto count = std::ssize(taps);
  for (Block& block : blocks_) {
    float* row = &block.rows[waiting_ * block.width];
    const int64_t first = block.group * product_.depth + block.first / count;
    const int64_t channels = block.width / count;
    for (int64_t tap = 0; tap < count; ++tap) {
      for (int64_t c = 0; c < channels; ++c) row[c * count + tap] = taps[tap] != nullptr ? taps[tap][first + c] : 0;
    }
    for (int64_t k = 0; k < block.width; ++k) block.sums[k] += row[k];
  }
  ++waiting_;
  ++count_;
}

void Moments::flush(const SquaringModels& models) {
  for (Block& block : blocks_) {
    std::fill(block.rows.begin() + waiting_ * block.width, block.rows.end(), 0.F);
    const Outputs outputs = models.at(block.width).run(TensorView(block.rows.data(), {kRowsAtOnce, block.width}));
    const float* square = outputs[0].values<float>().data();
    for (int64_t k = 0; k < block.width; ++k) {
      float* row = block.row(k);
      for (int64_t j = 0; j <= k; ++j) row[j] += square[k * block.width + j];
    }
  }
  waiting_ = 0;
}

void Moments::finish(const SquaringModels& models, bool centred) {
  if (waiting_ > 0) flush(models);
  count_ = std::max<int64_t>(count_, 1);
  for (Block& block : blocks_) {
    block.rows = std::vector<float>();
    factor(block, centred);
  }
}

void Moments::factor(Block& block, bool centred) const {
  const int64_t width = block.width;
  const auto row = [&](int64_t k) { return block.row(k); };
  // Few rows show correlations that are not there, so the diagonal counts for more.
  const double damping = 0.01 + 0.5 * static_cast<double>(width) / static_cast<double>(count_);
  std::vector<float> least(width);
  for (int64_t k = 0; k < width; ++k) {
    const double power = row(k)[k];
    for (int64_t j = 0; j <= k && centred; ++j) row(k)[j] -= static_cast<float>(block.sums[j] * mean(block, k));
    least[k] = static_cast<float>(damping * std::max(row(k)[k], 0.F) + 1e-4 * power);
    row(k)[k] += least[k];
  }
  for (int64_t k = width; k-- > 0;) {
    float* __restrict own = row(k);
    const float pivot = std::max(own[k], least[k]);
    const float reciprocal = std::isnormal(pivot) ? 1 / pivot : 0;
    for (int64_t i = 0; i < k; ++i) {
      float* __restrict other = row(i);
      const float share = own[i] * reciprocal;
      for (int64_t j = 0; j <= i; ++j) other[j] -= share * own[j];
    }
    for (int64_t i = 0; i < k; ++i) own[i] = reciprocal > 0 ? own[i] * reciprocal : 0;
  }
}

}  // namespace tercel::quantizer
