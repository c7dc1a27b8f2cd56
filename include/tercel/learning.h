#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tercel/graph.h"
#include "tercel/tasks.h"

namespace tercel {

/// The cosine of the angle between two embeddings, from -1 to 1.
TERCEL_API float similarity(const Embedding& a, const Embedding& b);

/// Known embeddings, such as those of people's faces. Several threads may match at once, while none adds.
class TERCEL_API Gallery {
 public:
  /// A label may have any number of embeddings. Its id is the number of labels that came before it.
  void add(const std::string& label, const Embedding& embedding);

  /// The labels whose nearest embedding has at least this similarity, which is their score, best first.
  std::vector<Class> match(const Embedding& embedding, float threshold = 0, int top = 1) const;

  const std::vector<std::string>& labels() const { return labels_; }

 private:
  std::vector<std::string> labels_;
  std::map<std::string, int> ids_;
  std::vector<std::pair<int, Embedding>> entries_;
};

enum class LearningMethod : std::uint8_t {
  kImprint,  ///< A class is the mean of its pictures' embeddings. One picture is enough.
  kSoftmax,  ///< Softmax regression on the embeddings, for some tens of pictures a class or more.
};

/// "imprint" or "softmax".
TERCEL_API LearningMethod learning_method_named(std::string_view name);

struct LearnerOptions {
  /// See `choose_preprocess`.
  std::optional<Preprocess> preprocess;
  /// The tensor that describes a picture. By default, the input of a classifier's last layer, or an embedder's output.
  std::string features;
  /// The model's own classes stay, in front of the new ones. It must have been imprinted, or trained for that.
  bool keep_classes = false;
};

/// Teaches a classifier or an embedder new classes, from a few pictures. Its layers stay as they are, but for the last.
class TERCEL_API Learner {
 public:
  explicit Learner(const Graph& graph, const LearnerOptions& options = {});

  /// Runs the model, and keeps only the embedding.
  void add(const std::string& label, const Image& image, const Region& region = {});
  /// Adds the pictures in each folder inside `folder`, whose name is their label. A file that cannot be read is left
  /// out, with a warning.
  void add_folder(const std::filesystem::path& folder);

  /// A classifier for the labels, in the order in which they came. It states its task, preprocessing and labels.
  Graph learn(LearningMethod method = LearningMethod::kImprint) const;

  const std::vector<std::string>& labels() const { return labels_; }

 private:
  Graph features_;
  Embedder embedder_;
  std::vector<std::string> labels_;
  std::vector<std::vector<Embedding>> examples_;  // for each label
  std::size_t kept_ = 0;                          // classes of the model's own
};

}  // namespace tercel
