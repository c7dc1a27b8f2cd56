#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/tensor.h"
#include "tasks/decoding.h"

namespace tercel {
namespace {

// The shape of the scores of one picture: a free first axis is the batch.
Shape shape_for_one_picture(Shape shape) {
  if (!shape.empty() && shape[0] == kFreeAxis) shape[0] = 1;
  return shape;
}

// Softmax may be spelled out in other operators, or averaged, so a list that adds up to 1 is taken for its result.
bool adds_up_to_one(const std::vector<float>& values, const TensorInfo& output) {
  const float step = output.quantization ? output.quantization->scale[0] : 0;
  const double slack = 0.002 + 2 * step;
  return values.size() > 1 && std::ranges::all_of(values, [](float value) { return value >= 0 && value <= 1; }) &&
         std::abs(std::accumulate(values.begin(), values.end(), 0.0) - 1) <= slack;
}

// One logit alone is measured against 0, which is the sigmoid.
void logits_to_scores(std::vector<float>& values) {
  const bool alone = values.size() == 1;
  const float highest = std::max(std::ranges::max(values), alone ? 0 : values[0]);
  double total = alone ? std::exp(-highest) : 0;
  for (float& value : values) {
    value = value == highest ? 1 : std::exp(value - highest);  // infinite logits too
    total += value;
  }
  for (float& value : values) value = static_cast<float>(value / total);
}

}  // namespace

bool ClassDecoder::suited(const Model& model) {
  if (model.outputs().size() != 1) return false;
  const TensorInfo output = model.outputs()[0];
  return tasks::is_one_list(output.shape) && (is_float(output.dtype) || output.quantization);
}

ClassDecoder::ClassDecoder(const Model& model, const ClassifierOptions& options)
    : labels_(options.labels.empty() ? model.labels() : options.labels),
      label_offset_(options.label_offset),
      top_(options.top.value_or(model.task() ? model.task()->options.max_results.value_or(5) : 5)) {
  if (!suited(model)) {
    invalid_argument(
        "a classifier has one output, with a float or quantized score for each class, but this model gives {}",
        tasks::describe_outputs(model));
  }
  if (top_ < 1) invalid_argument("top is {}, but must be at least 1", top_);
  output_ = model.outputs()[0];
  output_.shape = shape_for_one_picture(output_.shape);
  if (!label_offset_ && options.labels.empty() && model.task()) label_offset_ = model.task()->options.label_offset;
  tasks::check_label_count(std::ssize(labels_), element_count(output_.shape), label_offset_);
}

std::vector<Class> ClassDecoder::operator()(const Tensor& output) const {
  if (output.shape() != output_.shape || output.dtype() != output_.dtype) {
    invalid_argument("output '{}' came as {}, but the scores of one picture are {}", output_.name,
                     describe(output.dtype(), output.shape()), describe(output_.dtype, output_.shape));
  }
  const auto classes = static_cast<int64_t>(output.size());
  const std::vector<float> values = to_vector<float>(dequantized(output, output_));
  if (std::ranges::any_of(values, [](float value) { return std::isnan(value); })) {
    invalid_argument("output '{}' holds NaN, so no class is best; check the input and its preprocessing", output_.name);
  }
  std::vector<float> scores = values;
  if (!output_.probabilities && !adds_up_to_one(values, output_)) logits_to_scores(scores);

  std::vector<int> ids(classes);
  std::iota(ids.begin(), ids.end(), 0);
  const auto last = ids.begin() + static_cast<std::ptrdiff_t>(std::min<int64_t>(top_, classes));
  std::partial_sort(ids.begin(), last, ids.end(),
                    [&](int a, int b) { return values[a] != values[b] ? values[a] > values[b] : a < b; });
  std::vector<Class> best;
  for (const int id : std::span(ids.begin(), last)) {
    best.push_back({id, tasks::find_label(labels_, label_offset_, id), std::clamp(scores[id], 0.0F, 1.0F)});
  }
  return best;
}

}  // namespace tercel
