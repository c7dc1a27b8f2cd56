// Elementwise operators, one after another, on blocks small enough to stay in the first-level cache.
#pragma once

#include <optional>
#include <span>

#include "backends/cpu/planner.h"

namespace tercel::cpu {

// One operator of a chain.
struct Link {
  const ir::Node* node = nullptr;  // only while planning
  PointwiseKernel kernel = nullptr;
  PointwiseParameters parameters;
  ir::ValueId other = ir::kAbsent;  // the operand that does not come down the chain
  bool other_first = false;
  ptrdiff_t size = 0;  // of an element of the result
};

inline constexpr std::size_t kMaxOthers = 4;

// The node as a link that takes `flowing` from the chain, if there is a kernel for it.
std::optional<Link> link_for(const Planner& planner, const ir::Node& node, ir::ValueId flowing);

// Operators that follow a value, each the only reader of the one before, and that a step can take into itself.
struct Followers {
  std::vector<Link> links;
  Nodes nodes;  // with the reshapes between them
  ir::ValueId output = ir::kAbsent;
};

enum class Follow : std::uint8_t {
  kSameShape,  // other operands may be broadcast in any way
  kByPixel,    // through reshapes that keep the last axis; other operands have one stride for all pixels
  kInPlace,    // the same, ending in elements of the first one's size
};

Followers followers_of(const Planner& planner, ir::ValueId value, Follow rule);

// The bounds of a link that only clamps bytes.
std::optional<IntegerRange> byte_clamp_of(const Kernels& kernels, const Link& link);

class Chain {
 public:
  Chain() = default;
  Chain(const Kernels& kernels, std::span<const Link> links);

  bool empty() const { return links_.empty(); }
  // For each element, roughly.
  double cycles() const { return cycles_; }

  // `others` has a block for each link with another operand. `source` and `target` may be the very same.
  void run(ConstBlock source, Block target, const ConstBlock* others, ptrdiff_t rows, ptrdiff_t columns) const;

 private:
  void run_in_pieces(ConstBlock source, Block target, const ConstBlock* others, ptrdiff_t rows,
                     ptrdiff_t columns) const;

  const Kernels* kernels_ = nullptr;
  std::vector<Link> links_;
  std::size_t others_ = 0;
  double cycles_ = 0;
};

// A chain behind a step that makes pixels: a convolution, a pool, a resize.
class PixelChain {
 public:
  PixelChain() = default;
  PixelChain(Planner& planner, std::span<const Link> links);

  bool empty() const { return chain_.empty(); }
  double cycles() const { return chain_.cycles(); }

  // False if all pixels are treated alike.
  bool counts_pixels() const {
    return std::ranges::any_of(others_, [](const Operand& other) { return other.strides[0] != 0; });
  }

  // The blocks have a row for each of `pixels`, which count through the whole output, and a column for each of
  // `channels`.
  void run(const Frame& frame, ConstBlock source, Block target, Span pixels, Span channels,
           ptrdiff_t pixel_step = 1) const;

 private:
  Chain chain_;
  std::vector<Operand> others_;  // with two strides: by pixel and by channel
};

// Such as "+add+relu".
std::string suffix_for(std::span<const Link> links);

}  // namespace tercel::cpu
