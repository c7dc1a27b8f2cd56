#include "image/input_writer.h"

#include <algorithm>
#include <cstring>

#include "base/tensor.h"

namespace tercel {
namespace {

// After the 256 pixel values comes the padding.
constexpr int kPaddingLevel = 256;
constexpr int kLevels = 257;

Tensor level_table(const TensorInfo& input, const Preprocess& preprocess, int channels) {
  Tensor table(DType::kFloat32, {channels, kLevels});
  float* entry = table.values<float>().data();
  for (int channel = 0; channel < channels; ++channel) {
    for (int level = 0; level < kLevels; ++level) {
      const float pixel = level == kPaddingLevel ? preprocess.pad : static_cast<float>(level);
      *entry++ = stored_level(input, preprocess, channel, pixel);
    }
  }
  return cast(table, input.dtype);
}

std::optional<std::uint8_t> offset_of(const Tensor& table) {
  if (size_of(table.dtype()) != 1) return std::nullopt;
  const auto* entries = static_cast<const std::uint8_t*>(table.data());
  for (std::size_t row = 0; row < table.size(); row += kLevels) {
    for (int level = 0; level < kPaddingLevel; ++level) {
      if (entries[row + level] != static_cast<std::uint8_t>(entries[0] + level)) return std::nullopt;
    }
  }
  return entries[0];
}

template <std::size_t kBytes>
void look_up(const std::byte* table, const std::uint8_t* levels, int channels, std::byte* target, std::size_t count) {
  for (int channel = 0; channel < channels; ++channel, table += kLevels * kBytes) {
#pragma GCC unroll 4
    for (std::size_t i = channel; i < count; i += channels)
      std::memcpy(target + i * kBytes, table + levels[i] * kBytes, kBytes);
  }
}

}  // namespace

InputWriter::InputWriter(const pixels::Kernels& kernels, Tensor& tensor, const TensorInfo& input,
                         const Preprocess& preprocess, int left, int count)
    : kernels_(kernels), data_(bytes_of(tensor)), dtype_(tensor.dtype()), left_(left), count_(count) {
  const PictureInput axes(input);
  const auto width = static_cast<std::ptrdiff_t>(tensor.shape()[axes.height_axis + 1]);
  const auto bytes = static_cast<std::ptrdiff_t>(size_of(dtype_));
  height_ = static_cast<int>(tensor.shape()[axes.height_axis]);
  interleaved_ = axes.channels_last() ? axes.channels : 1;
  planes_ = axes.channels / interleaved_;
  blue_first_ = preprocess.color == Color::kBgr && axes.channels == 3;
  pixel_bytes_ = interleaved_ * bytes;
  row_bytes_ = width * pixel_bytes_;
  table_ = level_table(input, preprocess, axes.channels);
  offset_ = offset_of(table_);
  padding_.resize(planes_ * row_bytes_);
  for (int plane = 0; plane < planes_; ++plane) {
    pixels::Normalization& numbers = normalizations_[plane];
    for (int i = 0; i < pixels::Normalization::kLength; ++i) {
      numbers.mean[i] = preprocess.mean[plane + i % interleaved_];
      numbers.std[i] = preprocess.std[plane + i % interleaved_];
      numbers.divides = numbers.divides || numbers.std[i] != 1;
    }
    std::byte* row = &padding_[plane * row_bytes_];
    for (int i = 0; i < interleaved_; ++i) {
      std::copy_n(bytes_of(table_) + ((plane + i) * kLevels + kPaddingLevel) * bytes, bytes, row + i * bytes);
    }
    for (std::ptrdiff_t done = pixel_bytes_; done < row_bytes_; done *= 2) {
      std::copy_n(row, std::min(done, row_bytes_ - done), row + done);
    }
  }
}

void InputWriter::pad(int y) const {
  for (int plane = 0; plane < planes_; ++plane)
    std::copy_n(&padding_[plane * row_bytes_], row_bytes_, row_of(plane, y));
}

void InputWriter::write(int y, const pixels::Row& row, std::vector<std::uint8_t>& line) const {
  using enum pixels::Packing;
  const std::size_t pitch = count_ + pixels::kShortestRow;
  line.resize(3 * pitch);
  const pixels::TargetRow levels{planes_ == 3        ? kPlanar
                                 : interleaved_ == 3 ? kThree
                                                     : kGray,
                                 blue_first_,
                                 {line.data(), &line[pitch], &line[2 * pitch]}};
  kernels_.rearrange(row, levels, std::max(count_, pixels::kShortestRow));
  const std::ptrdiff_t start = left_ * pixel_bytes_;
  const std::ptrdiff_t end = start + count_ * pixel_bytes_;
  for (int plane = 0; plane < planes_; ++plane) {
    std::byte* target = row_of(plane, y);
    std::copy_n(&padding_[plane * row_bytes_], start, target);
    store(plane, levels.data[plane], target + start);
    std::copy_n(&padding_[plane * row_bytes_], row_bytes_ - end, target + end);
  }
}

void InputWriter::store(int plane, const std::uint8_t* levels, std::byte* target) const {
  const std::ptrdiff_t count = std::ptrdiff_t{count_} * interleaved_;
  if (offset_) {
    kernels_.add(levels, *offset_, reinterpret_cast<std::uint8_t*>(target), count);
  } else if (dtype_ == DType::kFloat32) {
    kernels_.normalize(levels, normalizations_[plane], reinterpret_cast<float*>(target), count);
  } else {
    const std::size_t bytes = size_of(dtype_);
    const auto fill = bytes == 1 ? look_up<1> : bytes == 2 ? look_up<2> : bytes == 4 ? look_up<4> : look_up<8>;
    fill(bytes_of(table_) + plane * kLevels * bytes, levels, interleaved_, target, count);
  }
}

}  // namespace tercel
