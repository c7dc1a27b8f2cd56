#include "formats/tflite/tensors.h"

#include <array>

#include "base/tensor.h"
#include "formats/widening.h"

namespace tercel::tflite {
namespace {

constexpr int kInt4 = 17;

std::optional<DType> find_type(int code) {
  using enum DType;
  constexpr std::nullopt_t kNone = std::nullopt;
  static constexpr std::array<std::optional<DType>, kInt4 + 1> kTypes = {
      kFloat32, kFloat16, kInt32, kUint8,  kInt64, kNone, kBool,   kInt16,  kNone,
      kInt8,    kFloat64, kNone,  kUint64, kNone,  kNone, kUint32, kUint16, kInt8};
  return code >= 0 && code < std::ssize(kTypes) ? kTypes[code] : kNone;
}

// Wider integers with a scale are biases, which count in units of their operator's sum whatever the file says.
std::optional<Quantization> quantization_of(const schema::Tensor& tensor, DType dtype) {
  const schema::Quantization* stored = tensor.quantization();
  if (stored == nullptr || !is_integer(dtype) || size_of(dtype) > 2) return std::nullopt;
  Quantization quantization{numbers_in<float>(stored->scale()), numbers_in<std::int32_t>(stored->zero_point())};
  if (quantization.scale.empty() || quantization.scale == std::vector{0.F}) return std::nullopt;
  if (quantization.zero_point.size() <= 1) {
    quantization.zero_point.resize(quantization.scale.size(),
                                   quantization.zero_point.empty() ? 0 : quantization.zero_point[0]);
  }
  if (quantization.per_axis() && count_of(tensor.shape()) > 1) quantization.axis = stored->axis();
  return quantization;
}

// Two numbers a byte, the low half first.
Tensor unpack_int4(std::string_view bytes, const Shape& shape) {
  if (!is_static(shape) || divide_up(element_count(shape), 2) != std::ssize(bytes)) {
    invalid_model("{} bytes of data do not fit 4-bit numbers of shape {}", bytes.size(), describe(shape));
  }
  Tensor tensor(DType::kInt8, shape);
  const std::span<std::int8_t> numbers = tensor.values<std::int8_t>();
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const int nibble = static_cast<std::uint8_t>(bytes[i / 2]) >> (i % 2 * 4) & 15;
    numbers[i] = static_cast<std::int8_t>((nibble ^ 8) - 8);
  }
  return tensor;
}

Ints index_list(schema::Indices type, const void* list) {
  if (list == nullptr) return {};
  switch (type) {
    case schema::Indices::Int32: return numbers_in<int64_t>(static_cast<const schema::IntegerList*>(list)->values());
    case schema::Indices::Uint16: return numbers_in<int64_t>(static_cast<const schema::ShortList*>(list)->values());
    case schema::Indices::Uint8: return numbers_in<int64_t>(static_cast<const schema::ByteList*>(list)->values());
    default: return {};
  }
}

// A sparse tensor is a tree with a level for each axis, and one more for each axis that is cut into blocks. A level
// lists either all indices or, as in a CSR matrix, some. The leaves are the stored numbers, in order.
class SparseReader {
 public:
  SparseReader(const schema::Sparsity& sparsity, std::string_view numbers, DType dtype, const Shape& shape)
      : numbers_(numbers), dense_(zeros(dtype, shape)) {
    const Ints order = numbers_in<int64_t>(sparsity.traversal_order());
    const Ints blocked = numbers_in<int64_t>(sparsity.block_map());
    const int rank = rank_of(shape);
    expect(rank_of(blocked) <= rank &&
           std::ranges::is_permutation(order, identity_permutation(rank + rank_of(blocked))));
    Ints strides = dense_strides(shape);
    Shape lengths = shape;
    for (const int64_t axis : blocked) {
      const auto& level = entry(sparsity.axes(), inverse(order)[strides.size()], "sparse axis");
      expect(axis >= 0 && axis < rank && level.dense_size() > 0 && level.dense_size() <= lengths[axis]);
      strides.push_back(strides[axis]);
      lengths.push_back(level.dense_size());
      strides[axis] *= level.dense_size();
      lengths[axis] /= level.dense_size();
    }
    for (std::size_t i = 0; i < order.size(); ++i) {
      const schema::SparseAxis& axis = entry(sparsity.axes(), i, "sparse axis");
      levels_.push_back({axis.compressed(), lengths[order[i]], strides[order[i]],
                         index_list(axis.segments_type(), axis.segments()),
                         index_list(axis.indices_type(), axis.indices())});
    }
  }

  Tensor read() && {
    if (dense_.size() > 0) descend(0, 0, 0);
    return dense_;
  }

 private:
  struct Level {
    bool compressed;
    int64_t length;
    int64_t stride;
    Ints segments;
    Ints indices;
  };

  static void expect(bool condition) {
    if (!condition) invalid_model("its sparse layout is damaged");
  }

  // `position` counts the tree's nodes at `depth`; `offset` counts elements of the dense tensor.
  void descend(std::size_t depth, int64_t position, int64_t offset) {
    if (depth == levels_.size()) {
      const auto size = static_cast<int64_t>(size_of(dense_.dtype()));
      expect((position + 1) * size <= std::ssize(numbers_));
      std::memcpy(bytes_of(dense_) + offset * size, numbers_.data() + position * size, size);
      return;
    }
    const Level& level = levels_[depth];
    expect(!level.compressed || position + 1 < std::ssize(level.segments));
    const int64_t first = level.compressed ? level.segments[position] : position * level.length;
    const int64_t end = level.compressed ? level.segments[position + 1] : first + level.length;
    expect(first >= 0 && first <= end && (!level.compressed || end <= std::ssize(level.indices)));
    for (int64_t child = first; child < end; ++child) {
      const int64_t index = level.compressed ? level.indices[child] : child - first;
      expect(index >= 0 && index < level.length);
      descend(depth + 1, child, offset + index * level.stride);
    }
  }

  std::string_view numbers_;
  Tensor dense_;
  std::vector<Level> levels_;
};

}  // namespace

std::string_view File::buffer(std::size_t index) const {
  const schema::Buffer& stored = entry(model.buffers(), index, "buffer");
  if (stored.offset() <= 1) return bytes_in(stored.data());
  if (stored.offset() > bytes.size || stored.size() > bytes.size - stored.offset()) {
    invalid_model("this TFLite model is truncated; download or export it again");
  }
  return bytes.text().substr(stored.offset(), stored.size());
}

ir::Value declared_tensor(const schema::SubGraph& subgraph, std::size_t index) {
  const schema::Tensor& tensor = entry(subgraph.tensors(), index, "tensor");
  ir::Value value{.name = std::string(bytes_in(tensor.name()))};
  if (value.name.empty()) value.name = fmt::format("tensor_{}", index);
  value.shape = numbers_in<int64_t>(count_of(tensor.shape_signature()) > 0 ? tensor.shape_signature() : tensor.shape());
  if (const std::optional<DType> dtype = find_type(tensor.type())) {
    value.typed = true;
    value.dtype = *dtype;
    value.quantization = quantization_of(tensor, *dtype);
  }
  return value;
}

ir::Value constant_tensor(const File& file, const schema::SubGraph& subgraph, std::size_t index) {
  const schema::Tensor& tensor = entry(subgraph.tensors(), index, "tensor");
  ir::Value value = declared_tensor(subgraph, index);
  value.shape = numbers_in<int64_t>(tensor.shape());
  if (!value.typed) unsupported("its type, number {}, is not supported", tensor.type());
  if (!is_static(value.shape)) invalid_model("no operator writes it, and it has no fixed shape");
  const std::string_view bytes = file.buffer(tensor.buffer());
  if (tensor.is_variable()) {
    value.constant = zeros(value.dtype, value.shape);
  } else if (tensor.type() == kInt4) {
    value.constant = unpack_int4(bytes, value.shape);
  } else if (tensor.sparsity() != nullptr && value.dtype != DType::kBool) {
    value.constant = SparseReader(*tensor.sparsity(), bytes, value.dtype, value.shape).read();
  } else {
    value.constant = tensor_in(file.bytes, bytes, value.dtype, value.shape);
  }
  const bool is_bias = tensor.quantization() != nullptr && count_of(tensor.quantization()->scale()) > 0;
  if (!is_bias) value.dtype = widened_integer(value.dtype);
  value.constant = cast(*value.constant, value.dtype);
  return value;
}

}  // namespace tercel::tflite
