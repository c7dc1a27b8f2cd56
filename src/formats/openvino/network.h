// The layers and edges of an IR file, or of the body of a loop in it.
#pragma once

#include <filesystem>

#include "base/memory.h"
#include "formats/openvino/layer.h"

namespace tercel::openvino {

// The .bin file, which is read when the first constant needs it.
class Weights {
 public:
  // `xml` is empty for a model that came as bytes.
  explicit Weights(std::filesystem::path xml) : path_(std::move(xml)) {}
  Tensor read(const Layer& constant);

 private:
  void open();

  std::filesystem::path path_;
  std::optional<SharedBytes> file_;
  std::uint64_t total_bytes_ = 0;  // constants may overlap in the file, so its size does not bound them
};

// IR spells quantization out in several layers. These note what has been seen of it, for the layer that completes it.
struct Rounded {  // by FakeQuantize
  ValueId real;
  std::optional<Quantization> grid;  // that `real` was rounded to
  ValueId stored;
};
struct Counted {  // 8-bit integers converted to float, perhaps less a constant
  ValueId stored;
  ValueId zero_point = kAbsent;
};

// What lasts for the whole file.
struct File {
  Weights weights;
  std::size_t layers_read = 0;
};

// What lasts for one graph: the model's, or a branch of an If.
struct Import {
  File& file;
  ir::Graph& graph;
  std::map<ValueId, Rounded> rounded;
  std::map<ValueId, Counted> counted;
};

// An output port of a layer.
struct Source {
  pugi::xml_node layer;
  pugi::xml_node port;
  ValueId value = kAbsent;

  // What the file says of it, under the first of its names or else that of its layer.
  ir::Value declared() const;
  std::vector<std::string> names() const;
  // The layer's name, with the port's number if there are several.
  std::string layer_name() const;
};

// The layers of one type, in the file's order.
std::vector<pugi::xml_node> layers_of_type(pugi::xml_node network, std::string_view type);
int64_t id_of(pugi::xml_node layer);

// Adds the layers that the Results depend on. Returns what each Result reads. Both maps are by layer id.
std::map<int64_t, Source> add_network(Import& import, pugi::xml_node network,
                                      const std::map<int64_t, ValueId>& parameters);

}  // namespace tercel::openvino
