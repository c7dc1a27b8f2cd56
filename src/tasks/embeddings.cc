// Vectors that stand for pictures, and finding the nearest.
#include "tasks/embeddings.h"

#include <cmath>

#include "tasks/decoding.h"

namespace tercel {
namespace tasks {

float dot(std::span<const float> a, std::span<const float> b) {
  // Independent sums, which fill a vector.
  std::array<float, 16> sums{};
  std::size_t i = 0;
  for (; i + sums.size() <= a.size(); i += sums.size()) {
    for (std::size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  for (; i < a.size(); ++i) sums[0] += a[i] * b[i];
  float total = 0;
  for (const float sum : sums) total += sum;
  return total;
}

Embedding with_unit_length(Embedding vector) {
  double squares = 0;
  for (const double number : vector) squares += number * number;
  if (!std::isfinite(squares))
    invalid_argument("an embedding holds NaN or infinity; check the input and its preprocessing");
  const double scale = squares > 0 ? 1 / std::sqrt(squares) : 0;
  for (float& number : vector) number = static_cast<float>(number * scale);
  return vector;
}

Reading recognize_embedding(const Evidence& evidence) {
  if (!is_one_list(evidence.outputs[0].shape)) {
    invalid_argument("an embedder's first output is one list of numbers, but this model gives {}",
                     describe_outputs(evidence.model));
  }
  return {};
}

Embedding decode_embedding(const Evidence& evidence) {
  const Output& output = evidence.outputs[0];
  Embedding vector(element_count(output.shape));
  for (int i = 0; i < std::ssize(vector); ++i) vector[i] = output.numbers[i];
  return with_unit_length(std::move(vector));
}

}  // namespace tasks

namespace {

void check_same_length(std::size_t a, std::size_t b) {
  if (a != b || a == 0)
    invalid_argument("embeddings of {} and {} numbers cannot be compared; make both with one model", a, b);
}

}  // namespace

float similarity(const Embedding& a, const Embedding& b) {
  check_same_length(a.size(), b.size());
  return std::clamp(tasks::dot(tasks::with_unit_length(a), tasks::with_unit_length(b)), -1.F, 1.F);
}

void Gallery::add(const std::string& label, const Embedding& embedding) {
  check_same_length(entries_.empty() ? embedding.size() : entries_[0].second.size(), embedding.size());
  Embedding unit = tasks::with_unit_length(embedding);
  const auto [known, is_new] = ids_.try_emplace(label, static_cast<int>(labels_.size()));
  if (is_new) labels_.push_back(label);
  entries_.emplace_back(known->second, std::move(unit));
}

std::vector<Class> Gallery::match(const Embedding& embedding, float threshold, int top) const {
  if (top < 1) invalid_argument("top is {}, but must be at least 1", top);
  if (entries_.empty()) return {};
  check_same_length(entries_[0].second.size(), embedding.size());
  const Embedding unit = tasks::with_unit_length(embedding);
  std::vector<ir::Candidate> best(labels_.size());
  for (const auto& [id, known] : entries_) best[id] = {std::clamp(tasks::dot(known, unit), best[id].score, 1.F), id};
  std::erase_if(best, [&](const ir::Candidate& candidate) { return candidate.score < threshold; });
  const auto last = best.begin() + std::min<std::ptrdiff_t>(top, std::ssize(best));
  std::partial_sort(best.begin(), last, best.end(), ir::ranks_before);
  std::vector<Class> classes;
  for (const ir::Candidate& found : std::span(best.begin(), last))
    classes.push_back({found.index, labels_[found.index], found.score});
  return classes;
}

}  // namespace tercel
