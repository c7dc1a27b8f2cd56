// An output in a few numbers.
#pragma once

#include <string>
#include <vector>

#include "cli/printing.h"

namespace tercel::cli {

// All numbers are real ones: dequantized, where the output is quantized.
class OutputSummary {
 public:
  OutputSummary(const Tensor& output, TensorInfo info);

  Json json() const;
  // Whole lines.
  std::string text() const;

 private:
  struct Entry {
    std::size_t index;
    double value;
  };

  template <class T>
  void take(std::span<const T> values);

  TensorInfo info_;
  std::size_t finite_ = 0;
  std::size_t not_finite_ = 0;
  double min_ = 0;  // of the finite values, like the next two
  double max_ = 0;
  double mean_ = 0;
  std::vector<double> values_;  // if they are few
  std::vector<Entry> largest_;  // if they are one long list
};

}  // namespace tercel::cli
