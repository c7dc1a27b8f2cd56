// The mean and the covariance of what a product's weights are multiplied by.
//
// The columns of the weights are cut into blocks, whole channels at a time, and only the covariance within each block
// is kept. That bounds time and memory by the number of columns, and not by its square.
#pragma once

#include "quantize/integer/network.h"
#include "tercel/model.h"

namespace tercel::quantizer {

// For each width of a block, a model that multiplies its rows by themselves.
using SquaringModels = std::map<int64_t, Model>;

class Moments {
 public:
  struct Block {
    int64_t group = 0;
    int64_t first = 0;  // column
    int64_t width = 0;
    std::vector<float> rows;  // that are not in the sums yet
    std::vector<double> sums;
    // Sums of products. After `finish`, row k starts with how much of each earlier column's rounding error column k
    // should make up for: the factor of an LDL decomposition.
    std::vector<float> triangle;

    const float* row(int64_t k) const { return &triangle[k * (k + 1) / 2]; }
    float* row(int64_t k) { return &triangle[k * (k + 1) / 2]; }
  };

  static bool suit(const Product& product, const ir::Node& node);
  Moments(Product product, SquaringModels& models);

  // `input` has its channels last.
  void add(const Tensor& input, const SquaringModels& models);
  // With `centred`, an error in the mean is free, since the bias will make up for it.
  void finish(const SquaringModels& models, bool centred);

  const std::vector<Block>& blocks() const { return blocks_; }
  double mean(const Block& block, int64_t column) const { return block.sums[column] / static_cast<double>(count_); }

 private:
  void add_row(const std::vector<const float*>& taps);
  void flush(const SquaringModels& models);
  void factor(Block& block, bool centred) const;

  Product product_;
  std::vector<Block> blocks_;
  int64_t count_ = 0;
  int64_t waiting_ = 0;
};

}  // namespace tercel::quantizer
