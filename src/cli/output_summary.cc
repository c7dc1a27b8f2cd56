#include "cli/output_summary.h"

#include <algorithm>
#include <cmath>

#include "base/dtype.h"
#include "tercel/tasks.h"

namespace tercel::cli {
namespace {

constexpr std::size_t kFewValues = 100;
constexpr std::size_t kLargestCount = 5;

std::string number_text(double number) {
  return number == std::floor(number) ? fmt::format("{}", number) : fmt::format("{:.6g}", number);
}

}  // namespace

OutputSummary::OutputSummary(const Tensor& output, TensorInfo info) : info_(std::move(info)) {
  info_.shape = output.shape();
  const Tensor real = info_.quantization || output.dtype() == DType::kFloat16 ? dequantized(output, info_) : output;
  visit(real.dtype(), [&]<class T>(T /*type*/) {
    if constexpr (std::is_arithmetic_v<T>) take(real.values<T>());
  });
}

template <class T>
void OutputSummary::take(std::span<const T> values) {
  const auto shown = [](T value) { return std::is_same_v<T, float> ? shortest(value) : static_cast<double>(value); };
  const bool few = values.size() <= kFewValues;
  const bool one_list = std::ranges::count(info_.shape, std::ssize(values)) > 0;
  T least{};
  T most{};
  for (std::size_t i = 0; i < values.size(); ++i) {
    const T value = values[i];
    if (few) values_.push_back(shown(value));
    if (!std::isfinite(static_cast<double>(value))) continue;
    least = finite_ == 0 ? value : std::min(least, value);
    most = finite_ == 0 ? value : std::max(most, value);
    mean_ += static_cast<double>(value);
    ++finite_;
    if (few || !one_list) continue;
    largest_.insert(std::ranges::find_if(largest_, [&](const Entry& entry) { return value > values[entry.index]; }),
                    {i, 0});
    if (largest_.size() > kLargestCount) largest_.pop_back();
  }
  for (Entry& entry : largest_) entry.value = shown(values[entry.index]);
  not_finite_ = values.size() - finite_;
  min_ = shown(least);
  max_ = shown(most);
  if (finite_ > 0) mean_ /= static_cast<double>(finite_);
}

Json OutputSummary::json() const {
  Json json = tensor_json(info_);
  for (const auto& [key, value] : {std::pair("min", min_), {"max", max_}, {"mean", mean_}}) {
    json[key] = finite_ > 0 ? Json(value) : Json();
  }
  json["not_finite"] = not_finite_;
  if (values_.size() == finite_ + not_finite_) json["values"] = values_;
  for (const auto& [index, value] : largest_) json["largest"].push_back({{"index", index}, {"value", value}});
  return json;
}

std::string OutputSummary::text() const {
  std::string text = fmt::format("{}  {}", printable(info_.name), type_text(info_.dtype, info_.shape));
  if (info_.quantization) text += ", dequantized";
  if (finite_ > 1) {
    text += fmt::format("  min {}  max {}  mean {}", number_text(min_), number_text(max_), number_text(mean_));
  }
  if (not_finite_ > 0) text += fmt::format("  {} not finite", not_finite_);
  // A row of the last axis on each line, unless that is too long or too short to read.
  constexpr std::int64_t kLongestRow = 10;
  const std::int64_t last_axis = info_.shape.empty() ? 1 : info_.shape.back();
  const std::size_t row = last_axis > 1 && last_axis <= kLongestRow ? last_axis : kLongestRow;
  for (std::size_t i = 0; i < values_.size(); ++i) text += (i % row == 0 ? "\n  " : " ") + number_text(values_[i]);
  const char* separator = "\n  largest: ";
  for (const auto& [index, value] : largest_) {
    text += fmt::format("{}[{}] {}", std::exchange(separator, ", "), index, number_text(value));
  }
  return text + '\n';
}

}  // namespace tercel::cli
