// The messages of an ONNX file, as plain data. Names and weights point into the file's bytes.
#pragma once

#include <filesystem>
#include <map>
#include <string_view>
#include <vector>

#include "base/memory.h"
#include "graph/graph.h"

namespace tercel::onnx {

struct NodeProto {
  std::string_view name;
  std::string_view type;
  std::string_view domain;  // empty for ONNX's own
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  ir::Attributes attributes;
  std::string problem;  // why an attribute could not be read
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<ir::Value> initializers;
  std::vector<ir::Value> inputs;
  std::vector<ir::Value> outputs;
  std::vector<ir::Value> value_infos;
};

struct ModelProto {
  int64_t opset = 0;  // of ONNX's own domain
  GraphProto graph;
};

ModelProto parse_model(const SharedBytes& file, const std::filesystem::path& path);

// For a number of TensorProto.DataType.
DType dtype_from_code(int64_t code);

}  // namespace tercel::onnx
