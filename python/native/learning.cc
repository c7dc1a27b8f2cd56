// tercel.Gallery and tercel.Learner.
#include <mutex>

#include "tasks.h"

namespace tercel::python {
namespace {

// Its work goes on without the GIL, so it has a lock of its own.
struct PythonLearner {
  template <class Body>
  auto use(const Body& body) {
    return without_gil([&] {
      const std::lock_guard lock(mutex);
      return body(learner);
    });
  }

  Learner learner;
  std::mutex mutex;
};

}  // namespace

void bind_learning(nb::module_& module) {
  using namespace nb::literals;
  module.def(
      "similarity", [](nb::handle a, nb::handle b) { return similarity(to_embedding(a), to_embedding(b)); }, "a"_a,
      "b"_a, "The cosine of the angle between two embeddings, from -1 to 1.");
  nb::class_<Gallery>(module, "Gallery", "Known embeddings, such as those of people's faces.")
      .def(nb::init<>())
      .def(
          "add",
          [](Gallery& self, nb::handle label, nb::handle embedding) {
            self.add(to_text(label), to_embedding(embedding));
          },
          "label"_a, "embedding"_a, "A label may have any number of embeddings.")
      .def(
          "match",
          [](const Gallery& self, nb::handle embedding, float threshold, int top) {
            return to_python(Result(self.match(to_embedding(embedding), threshold, top)));
          },
          "embedding"_a, "threshold"_a = 0.0, "top"_a = 1,
          "The nearest labels, as a list of Class whose scores are similarities.")
      .def_prop_ro("labels", [](const Gallery& self) { return to_python(self.labels()); });
  nb::class_<PythonLearner>(module, "Learner", "Teaches a classifier or an embedder new classes, from a few pictures.")
      .def(
          "__init__",
          [](PythonLearner* self, nb::handle source, nb::handle preprocess, nb::handle features, bool keep_classes) {
            const Graph graph = to_graph(source);
            const LearnerOptions options{to_preprocess(preprocess), features.is_none() ? "" : to_text(features),
                                         keep_classes};
            without_gil([&] { new (self) PythonLearner{Learner(graph, options)}; });
          },
          "source"_a, "preprocess"_a = nb::none(), "features"_a = nb::none(), "keep_classes"_a = false)
      .def(
          "add",
          [](PythonLearner& self, nb::handle name, nb::handle picture, nb::handle box, nb::handle landmarks) {
            const std::string label = to_text(name);
            const Image& image = to_image(picture);
            const Region region = to_region(box, landmarks);
            self.use([&](Learner& learner) { learner.add(label, image, region); });
          },
          "label"_a, "image"_a, "box"_a = nb::none(), "landmarks"_a = nb::none(),
          "Runs the model, and keeps only the embedding.")
      .def(
          "add_folder",
          [](PythonLearner& self, nb::handle folder) {
            const std::filesystem::path path = to_path(folder);
            self.use([&](Learner& learner) { learner.add_folder(path); });
          },
          "folder"_a, "Adds the pictures in each folder inside it, whose name is their label.")
      .def(
          "learn",
          [](PythonLearner& self, nb::handle name) {
            const LearningMethod method = learning_method_named(to_text(name));
            return self.use([&](const Learner& learner) { return learner.learn(method); });
          },
          "method"_a = "imprint", "A Graph that classifies by the labels. The method is 'imprint' or 'softmax'.")
      .def_prop_ro("labels", [](PythonLearner& self) {
        return to_python(self.use([](const Learner& learner) { return learner.labels(); }));
      });
}

}  // namespace tercel::python
