#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/tensor.h"
#include "tercel/tasks.h"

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

void check_label_count(int64_t count, int64_t classes, std::optional<int> offset) {
  if (count == 0) return;
  if (!offset && count != classes) {
    invalid_argument(
        "there are {0} labels, but the model has {1} classes; check that they are this model's labels. If the "
        "{2} with {3} that the {4}, such as a background class, give label_offset={5} (--label-offset {5})",
        count, classes, count > classes ? "labels start" : "model starts", std::abs(count - classes),
        count > classes ? "model lacks" : "labels lack", count - classes);
  }
  if (offset && (classes + *offset > count || classes + *offset <= 0)) {
    invalid_argument("with label_offset={}, the model's last class ({}) would have label {}, but the labels are 0..{}",
                     *offset, classes - 1, classes - 1 + *offset, count - 1);
  }
}

}  // namespace

bool ClassDecoder::suited(const Model& model) {
  if (model.outputs().size() != 1) return false;
  const TensorInfo output = model.outputs()[0];
  const Shape shape = shape_for_one_picture(output.shape);
  const bool one_list = element_count(shape) > 0 && std::ranges::count(shape, 1) + 1 >= std::ssize(shape);
  return one_list && (is_float(output.dtype) || output.quantization);
}

ClassDecoder::ClassDecoder(const Model& model, const ClassifierOptions& options)
    : labels_(options.labels.empty() ? model.labels() : options.labels),
      label_offset_(options.label_offset),
      top_(options.top) {
  if (!suited(model)) {
    std::vector<std::string> outputs;
    for (const TensorInfo& output : model.outputs()) outputs.push_back(describe(output.dtype, output.shape));
    invalid_argument(
        "a classifier has one output, with a float or quantized score for each class, but this model "
        "gives {}",
        fmt::join(outputs, ", "));
  }
  if (top_ < 1) invalid_argument("top is {}, but must be at least 1", top_);
  output_ = model.outputs()[0];
  output_.shape = shape_for_one_picture(output_.shape);
  check_label_count(std::ssize(labels_), element_count(output_.shape), label_offset_);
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
    const int64_t position = int64_t{id} + label_offset_.value_or(0);
    best.push_back({id, labels_.empty() || position < 0 ? "" : labels_[position], std::clamp(scores[id], 0.0F, 1.0F)});
  }
  return best;
}

Classifier::Classifier(Model model, const ClassifierOptions& options)
    : model_(std::move(model)), decoder_(model_, options), preprocess_(choose_preprocess(model_, options.preprocess)) {
  if (model_.inputs().size() != 1) {
    invalid_argument("a classifier takes one picture, but this model has {} inputs", model_.inputs().size());
  }
}

std::vector<Class> Classifier::operator()(const Image& image) const {
  const Tensor input = prepare(image, model_.inputs()[0], preprocess_).tensor;
  return decoder_(model_.run(input)[0]);
}

}  // namespace tercel
