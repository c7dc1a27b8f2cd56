#include <array>

#include "base/tensor.h"
#include "graph/graph.h"
#include "harness.h"
#include "tercel/quantize.h"

namespace tercel::fuzz {
namespace {

// It has the layers that the tests' scripts name.
Graph small_network() {
  ir::Graph graph;
  ir::ValueId value = graph.add_input("image", DType::kFloat32, {1, 3, 4, 4});
  for (const char* number : {"1", "2"}) {
    graph.origin = std::string("conv") + number;
    value =
        graph.add("Conv", {value, graph.add_constant(make_tensor<float>({1, -2, 3, 0, 1, 0, 2, 2, -1}, {3, 3, 1, 1}))});
    graph.origin = std::string("relu") + number;
    value = graph.add("Relu", {value});
  }
  graph.outputs.push_back({"features", value});
  return Graph(std::move(graph));
}

}  // namespace

void consume(std::string_view file) {
  static const Graph kNetwork = small_network();
  // The files that it names are looked for in the scratch folder, so none may lead out of that.
  const bool names_a_path =
      file.find("nms_postprocess") != std::string_view::npos && file.find('/') != std::string_view::npos;
  if (names_a_path) return;
  static const std::filesystem::path kPath = scratch_file("script.alls", "");
  const Script script{std::string(file), kPath};
  const Graph edited = apply_script(kNetwork, script);
  const Shape shape = edited.inputs()[0].shape;
  if (element_count(shape) > 1000) return;
  std::vector<float> numbers(element_count(shape));
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<float>(i * 37 % 256);
  if (element_count(edited.outputs()[0].shape) <= 1000)
    quantize(kNetwork, TensorView(numbers.data(), shape), {.script = script, .threads = 1});
}

// Puts a word or a number after a bracket, a comma or an equals sign.
void mutate(std::string& file, Random& random) {
  constexpr std::array kWords = {"conv1,", "{*},", "[relu1, conv2],", "input_layer1,", "output_layer1,", "[",
                                 "{",      "\"",   "layers=",         "1e38,",         "[0, 1e-40],",    "\n",
                                 "#"};
  const std::size_t place = file.find_first_of("([{,=", random() % (file.size() + 1));
  if (place == std::string::npos) return;
  if (random() % 2 == 0) file.erase(place + 1, file.find_first_of(",)]", place + 1) - place - 1);
  file.insert(place + 1, random() % 2 == 0 ? kWords[random() % kWords.size()] : std::to_string(awkward_number(random)));
}

}  // namespace tercel::fuzz
