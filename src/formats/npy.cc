// NumPy's .npy files: a magic string, a version, the length of a header, that header (a Python dict), and the elements.
#include <charconv>
#include <cstring>

#include "base/file.h"
#include "base/tensor.h"

namespace tercel {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// The part of the header between `open` and `close` that follows `key`.
std::string_view field(std::string_view header, std::string_view key, char open, char close) {
  const std::size_t name = header.find(key);
  const std::size_t first = name == std::string_view::npos ? name : header.find(open, name + key.size());
  const std::size_t last = first == std::string_view::npos ? first : header.find(close, first + 1);
  if (last == std::string_view::npos) invalid_argument("its header has no {}; save it again with numpy.save", key);
  return header.substr(first + 1, last - first - 1);
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (std::size_t at = 0; (at = text.find_first_of("0123456789", at)) != std::string_view::npos;) {
    const auto [end, error] = std::from_chars(text.data() + at, text.data() + text.size(), shape.emplace_back());
    if (error != std::errc()) invalid_argument("its shape ({}) is too large", text);
    at = end - text.data();
  }
  return shape;
}

Tensor parse(const SharedBytes& file) {
  const std::string_view bytes = file.text();
  if (bytes.size() < 12 || !bytes.starts_with(kMagic))
    invalid_argument("this is not a .npy file; save one with numpy.save");
  const std::size_t start = bytes[6] == 1 ? 10 : 12;
  std::uint32_t length = 0;
  std::memcpy(&length, &bytes[8], start - 8);
  const std::string_view header = bytes.substr(start, length);
  const std::string_view data = bytes.substr(start + header.size());

  const std::string_view type = field(header, "'descr'", '\'', '\'');
  const std::optional<DType> dtype = type.size() == 3 ? find_dtype(type[1], type[2] - '0') : std::nullopt;
  if (!dtype) unsupported("its elements ('{}') are not plain numbers", type);
  Shape shape = parse_shape(field(header, "'shape'", '(', ')'));
  const std::size_t size = size_of(*dtype);
  if (element_count(shape) * size != data.size()) {
    invalid_argument("it holds {} bytes, which do not fit {}; it may be cut short", data.size(),
                     describe(*dtype, shape));
  }
  const bool column_major = field(header, "'fortran_order'", ':', ',').find("True") != std::string_view::npos;
  Ints order = identity_permutation(rank_of(shape));
  if (column_major) std::ranges::reverse(order);
  Tensor tensor = transpose(tensor_in(file, data, *dtype, permute(shape, order)), order);
  for (std::size_t i = 0; type[0] == '>' && i < tensor.size(); ++i) {
    std::reverse(bytes_of(tensor) + i * size, bytes_of(tensor) + (i + 1) * size);
  }
  return tensor;
}

}  // namespace

Tensor Tensor::open(const std::filesystem::path& path) {
  return in_file(path, [&] { return parse(read_file(path)); });
}

void Tensor::save(const std::filesystem::path& path) const {
  std::string header =
      fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}{}), }}", size_of(dtype_) == 1 ? '|' : '<',
                  kind_of(dtype_), size_of(dtype_), fmt::join(shape_, ", "), shape_.size() == 1 ? "," : "");
  header.resize(round_up(header.size() + 11, 64) - 11, ' ');
  header += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(header.size() & 0xFF),
                                          static_cast<char>(header.size() >> 8)};
  in_file(path, [&] {
    write_file(path, {kMagic, version_and_length, header, {static_cast<const char*>(data()), size_bytes()}});
  });
}

}  // namespace tercel
