// The tensors of a TFLite file: their types and their stored numbers.
#pragma once

#include <string_view>

#include "base/memory.h"
#include "formats/tflite/flat.h"
#include "graph/graph.h"

namespace tercel::tflite {

// A verified file.
struct File {
  const SharedBytes& bytes;
  const schema::Model& model;

  std::string_view buffer(std::size_t index) const;
};

// What the file says of tensor number `index`. It is not typed if Tercel has no such type.
ir::Value declared_tensor(const schema::SubGraph& subgraph, std::size_t index);

// The same, with its numbers, for a tensor that no operator writes. Variables are zeros.
ir::Value constant_tensor(const File& file, const schema::SubGraph& subgraph, std::size_t index);

}  // namespace tercel::tflite
