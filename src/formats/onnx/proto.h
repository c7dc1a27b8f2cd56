// The messages of an ONNX file, as plain data. Names and weights point into the file's bytes.
#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "base/memory.h"
#include "graph/graph.h"

namespace tercel::onnx {

struct GraphProto;

struct NodeProto {
  std::string_view name;
  std::string_view type;
  std::string_view domain;  // empty for ONNX's own
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  ir::Attributes attributes;
  std::map<std::string_view, std::shared_ptr<const GraphProto>> subgraphs;
  std::vector<std::string_view> captures;  // the names that they read from outside
  // In a function: for an attribute of the call, those of this node that take its value.
  std::multimap<std::string_view, std::string_view> references;
  std::string problem;  // why an attribute could not be read
};

struct GraphProto {
  std::vector<NodeProto> nodes;  // each after those that it reads from
  std::vector<ir::Value> initializers;
  std::vector<ir::Value> inputs;
  std::vector<ir::Value> outputs;
  std::vector<ir::Value> value_infos;
};

struct FunctionProto {
  int64_t opset = 0;
  ir::Attributes defaults;
  GraphProto body;
};

struct ModelProto {
  int64_t opset = 0;  // of ONNX's own domain
  GraphProto graph;
  std::map<std::string_view, std::string_view> metadata;
  std::map<std::array<std::string_view, 3>, FunctionProto> functions;  // by domain, name and overload

  // Null unless the node calls one of them.
  const FunctionProto* function_for(const NodeProto& node) const;
};

// Each refuses what is past the limit.
void check_nesting(int depth);
void check_node_count(std::size_t count);

ModelProto parse_model(const SharedBytes& file, const std::filesystem::path& path);

// For a number of TensorProto.DataType.
DType dtype_from_code(int64_t code);

}  // namespace tercel::onnx
