// Text and JSON in which names from models and files stay mere text.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/error.h"
#include "tercel/tensor.h"

namespace tercel::cli {

using Json = nlohmann::ordered_json;

// With control characters spelled out, so that they cannot start a line or steer a terminal.
std::string printable(std::string_view text);

// Writes to standard error, after whatever results came before.
void tell(std::string_view message);

// Bytes that are not UTF-8 become U+FFFD, and numbers that are not finite become null.
void print_json(const Json& json);

// The double with the fewest digits that stands for `number`.
double shortest(float number);

// Such as "uint8[1, 224, ?, 3]".
std::string type_text(DType dtype, const Shape& shape);

// Name, type, shape (null for a free axis), layout and quantization.
Json tensor_json(const TensorInfo& info);

}  // namespace tercel::cli
