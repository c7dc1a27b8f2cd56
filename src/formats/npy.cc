// NumPy's .npy files: a magic string, a version, the length of a header, that header (a Python dict), and the elements.
#include "formats/npy.h"

#include <charconv>
#include <cstring>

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

}  // namespace

NpyFile::NpyFile(const std::filesystem::path& path) : file_(path) {
  const SharedBytes opening = file_.read(0, std::min<std::uint64_t>(file_.size(), 12));
  if (opening.size < 12 || !opening.text().starts_with(kMagic))
    invalid_argument("this is not a .npy file; save one with numpy.save");
  const std::size_t prefix = opening.text()[6] == 1 ? 10 : 12;
  std::uint32_t length = 0;
  std::memcpy(&length, opening.data + 8, prefix - 8);
  const SharedBytes header = file_.read(prefix, std::min<std::uint64_t>(length, file_.size() - prefix));
  start_ = prefix + header.size;

  const std::string_view type = field(header.text(), "'descr'", '\'', '\'');
  const std::optional<DType> dtype = type.size() == 3 ? find_dtype(type[1], type[2] - '0') : std::nullopt;
  if (!dtype) unsupported("its elements ('{}') are not plain numbers", type);
  dtype_ = *dtype;
  big_endian_ = type[0] == '>';
  shape_ = parse_shape(field(header.text(), "'shape'", '(', ')'));
  if (element_count(shape_) * size_of(dtype_) != file_.size() - start_) {
    invalid_argument("it holds {} bytes, which do not fit {}; it may be cut short", file_.size() - start_,
                     describe(dtype_, shape_));
  }
  if (field(header.text(), "'fortran_order'", ':', ',').find("True") != std::string_view::npos) {
    Ints order = identity_permutation(rank_of(shape_));
    std::ranges::reverse(order);
    whole_ = transpose(elements(0, permute(shape_, order)), order);
  }
}

Tensor NpyFile::elements(int64_t first, const Shape& shape) const {
  const std::size_t size = size_of(dtype_);
  const SharedBytes bytes = file_.read(start_ + first * size, element_count(shape) * size);
  Tensor tensor = tensor_in(bytes, bytes.text(), dtype_, shape);
  for (std::size_t i = 0; big_endian_ && i < tensor.size(); ++i) {
    std::reverse(bytes_of(tensor) + i * size, bytes_of(tensor) + (i + 1) * size);
  }
  return tensor;
}

Tensor NpyFile::read() const { return whole_ ? *whole_ : elements(0, shape_); }

Tensor NpyFile::read(int64_t first, int64_t count) const {
  Shape part = shape_;
  part[0] = count;
  const int64_t skipped = first * element_count(shape_, 1, rank_of(shape_));
  return whole_ ? copy_of({bytes_of(*whole_) + skipped * size_of(dtype_), dtype_, part}) : elements(skipped, part);
}

Tensor Tensor::open(const std::filesystem::path& path) {
  return in_file(path, [&] { return NpyFile(path).read(); });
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
