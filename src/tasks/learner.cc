// New classes for a model: weight imprinting (Qi, Brown and Lowe, "Low-Shot Learning with Imprinted Weights", 2018),
// and softmax regression.
#include <cmath>
#include <random>

#include "base/file.h"
#include "base/log.h"
#include "base/math.h"
#include "base/names.h"
#include "base/tensor.h"
#include "formats/term.h"
#include "graph/edits.h"
#include "graph/inference.h"
#include "tasks/decoding.h"
#include "tasks/embeddings.h"

namespace tercel {
namespace {

// The last layer with weights, if it takes one list of numbers.
const ir::Node* last_dense_layer(const ir::Graph& graph) {
  if (graph.task && graph.task->kind == TaskKind::kEmbed) return nullptr;
  const auto last = std::find_if(graph.nodes.rbegin(), graph.nodes.rend(),
                                 [](const ir::Node& node) { return node.is("Conv") || node.is("MatMul"); });
  return last != graph.nodes.rend() && tasks::is_one_list(graph[last->inputs[0]].shape) ? &*last : nullptr;
}

// The model up to the tensor that describes a picture, which is its one output.
Graph cut_at_features(const ir::Graph& graph, const std::string& name) {
  if (graph.outputs.empty()) invalid_argument("the model has no output");
  const ir::Node* last = last_dense_layer(graph);
  const ir::ValueId features = !name.empty()     ? ir::find_value(graph, name)
                               : last != nullptr ? last->inputs[0]
                                                 : graph.outputs[0].value;
  if (!tasks::is_one_list(graph[features].shape) || (name.empty() && last == nullptr && !graph.labels.empty())) {
    invalid_argument("'{}' ({}) is not a list of numbers that describes a picture; name such a tensor as features",
                     graph[features].name, describe(graph[features].shape));
  }
  ir::Graph part = ir::extract(graph, graph.inputs, {{"features", features}});
  part.labels.clear();
  if (part.task && part.task->kind != TaskKind::kEmbed) part.task.reset();
  ir::infer(part);
  return Graph(std::move(part));
}

// The last layer's weights for each class, which must be what imprinting would make: vectors of length 1.
std::vector<Embedding> imprinted_classes(const ir::Graph& graph) {
  const ir::Node* last = last_dense_layer(graph);
  std::vector<Embedding> classes;
  if (last != nullptr && graph[last->inputs[1]].constant) {
    const ir::Value& stored = graph[last->inputs[1]];
    const std::vector<float> weights = to_vector<float>(ir::real_numbers(*stored.constant, stored));
    const bool by_rows = last->is("Conv") || last->attributes.flag("transpose_b");
    classes.resize(by_rows ? stored.shape.front() : stored.shape.back());
    for (std::size_t i = 0; i < weights.size(); ++i) {
      classes[by_rows ? i / (weights.size() / classes.size()) : i % classes.size()].push_back(weights[i]);
    }
  }
  const auto is_unit = [](const Embedding& vector) { return std::abs(tasks::dot(vector, vector) - 1) < 0.1F; };
  if (classes.empty() || !std::ranges::all_of(classes, is_unit)) {
    invalid_argument(
        "the model's classes cannot be kept, as its last layer does not compare embeddings by their angle; leave "
        "keep_classes out, and add pictures of the classes to keep");
  }
  return classes;
}

// scores = softmax(scale * (weights . embedding + bias))
struct DenseLayer {
  std::vector<Embedding> weights;
  std::vector<float> bias;
  float scale = 1;
};

void add_scaled(Embedding& sum, const Embedding& part, float factor) {
  for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += factor * part[i];
}

DenseLayer imprint(const std::vector<std::vector<Embedding>>& examples) {
  // With it, a class whose cosine is 0.1 higher is about seven times as likely.
  constexpr float kSharpness = 20;
  DenseLayer layer{{}, std::vector<float>(examples.size()), kSharpness};
  for (const std::vector<Embedding>& pictures : examples) {
    Embedding sum(pictures[0].size());
    for (const Embedding& picture : pictures) add_scaled(sum, picture, 1);
    layer.weights.push_back(tasks::with_unit_length(std::move(sum)));
  }
  return layer;
}

// Stochastic gradient descent. Classes take turns, so that each counts alike however many
// pictures it has. Embeddings are centred, which lets one learning rate serve any model.
DenseLayer regress(const std::vector<std::vector<Embedding>>& examples) {
  constexpr float kRate = 2;
  constexpr float kDecay = 1e-4F;
  const std::size_t classes = examples.size();
  Embedding centre(examples[0][0].size());
  std::size_t count = 0;
  for (const auto& pictures : examples) {
    for (const Embedding& picture : pictures)
      add_scaled(centre, picture, 1 / static_cast<float>(classes * pictures.size()));
    count += pictures.size();
  }
  const float spread = std::max(1 - tasks::dot(centre, centre), 1e-6F);  // the mean square distance from the centre
  DenseLayer layer{std::vector(classes, Embedding(centre.size())), std::vector<float>(classes)};
  std::mt19937 random(0);
  std::vector<float> odds(classes);
  const std::size_t steps = std::max<std::size_t>(30 * count, 2000);
  for (std::size_t step = 0; step < steps; ++step) {
    const std::size_t truth = step % classes;
    Embedding picture = examples[truth][random() % examples[truth].size()];
    add_scaled(picture, centre, -1);
    for (std::size_t c = 0; c < classes; ++c) odds[c] = tasks::dot(layer.weights[c], picture) + layer.bias[c];
    const float highest = std::ranges::max(odds);
    float total = 0;
    for (float& odd : odds) total += odd = ScalarMath::exp(odd - highest);
    const float rate = kRate * static_cast<float>(steps - step) / static_cast<float>(steps);
    for (std::size_t c = 0; c < classes; ++c) {
      const float change = rate * ((c == truth ? 1.F : 0.F) - odds[c] / total);
      Embedding& weights = layer.weights[c];
      for (std::size_t i = 0; i < weights.size(); ++i)
        weights[i] = weights[i] * (1 - rate * kDecay) + change / spread * picture[i];
      layer.bias[c] += 0.05F * change;
    }
  }
  for (std::size_t c = 0; c < classes; ++c) layer.bias[c] -= tasks::dot(layer.weights[c], centre);
  return layer;
}

Graph with_last_layer(ir::Graph graph, const DenseLayer& layer) {
  const int64_t length = std::ssize(layer.weights[0]);
  std::vector<float> weights;
  for (const Embedding& row : layer.weights) weights.insert(weights.end(), row.begin(), row.end());
  graph.origin = "learned";
  Term features(graph, graph.outputs[0].value);
  if (features.value().quantization) features = features.apply("Dequantize");
  features = Term(graph, graph.add_reshape(features.cast(DType::kFloat32), {-1, length}));
  const Term unit = features / ((features * features).reduce("ReduceSum", {1}) + 1e-30).apply("Sqrt");
  const Term logits = unit.apply("MatMul",
                                 {graph.add_constant(make_tensor(weights, {std::ssize(layer.weights), length})),
                                  graph.add_constant(make_tensor(layer.bias))},
                                 {{"transpose_b", 1}});
  const ir::ValueId scores = (logits * layer.scale).apply("Softmax", {}, {{"axis", 1}});
  graph[scores].name = "scores";
  graph.outputs = {{"scores", scores}};
  return Graph(std::move(graph));
}

std::vector<std::filesystem::path> visible_entries(const std::filesystem::path& folder) {
  std::error_code error;
  std::vector<std::filesystem::path> paths;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (!entry->path().filename().string().starts_with('.')) paths.push_back(entry->path());
  }
  if (error) {
    fail(error == std::errc::no_such_file_or_directory ? ErrorKind::kNotFound : ErrorKind::kFile, "{}: {}",
         folder.string(), error.message());
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace

LearningMethod learning_method_named(std::string_view name) {
  return choice_named<LearningMethod>(std::array<std::string_view, 2>{"imprint", "softmax"}, name, "method");
}

Learner::Learner(const Graph& graph, const LearnerOptions& options)
    : features_(cut_at_features(graph.representation(), options.features)),
      embedder_(load(features_), {.preprocess = options.preprocess}) {
  if (!options.keep_classes) return;
  if (!options.features.empty())
    invalid_argument("keep_classes needs the features of the model's own last layer; leave features out");
  for (Embedding& weights : imprinted_classes(graph.representation())) examples_.push_back({std::move(weights)});
  kept_ = examples_.size();
  labels_ = graph.representation().labels;
  tasks::check_label_count(std::ssize(labels_), static_cast<int64_t>(kept_), std::nullopt);
  labels_.resize(kept_);
}

void Learner::add(const std::string& label, const Image& image, const Region& region) {
  if (label.empty()) invalid_argument("a label may not be empty");
  Embedding embedding = embedder_(image, region);
  const auto id = static_cast<std::size_t>(std::ranges::find(labels_, label) - labels_.begin());
  if (id == labels_.size()) {
    labels_.push_back(label);
    examples_.emplace_back();
  }
  examples_[id].push_back(std::move(embedding));
}

void Learner::add_folder(const std::filesystem::path& folder) {
  bool any = false;
  for (const std::filesystem::path& inner : visible_entries(folder)) {
    if (std::error_code ignored; !std::filesystem::is_directory(inner, ignored)) continue;
    for (const std::filesystem::path& file : visible_entries(inner)) {
      try {
        add(inner.filename().string(), Image::open(file));
        any = true;
      } catch (const Error& error) {
        warn(fmt::format("{}; it is left out", error.what()));
      }
    }
  }
  if (!any)
    invalid_argument("{}: no picture was found; give a folder that has a folder of pictures for each class",
                     folder.string());
}

Graph Learner::learn(LearningMethod method) const {
  if (labels_.size() < 2)
    invalid_argument("learning needs pictures of at least 2 classes, but there are {}", labels_.size());
  if (method == LearningMethod::kSoftmax && kept_ > 0) {
    invalid_argument("softmax regression needs pictures of every class, so it cannot keep the model's; use imprint");
  }
  ir::Graph graph = features_.representation();
  graph.preprocess = embedder_.preprocess();
  Graph learned =
      with_last_layer(std::move(graph), method == LearningMethod::kImprint ? imprint(examples_) : regress(examples_));
  learned.set_task(TaskKind::kClassify, {.labels = labels_});
  return learned;
}

}  // namespace tercel
