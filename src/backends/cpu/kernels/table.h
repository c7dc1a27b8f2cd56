// The kernel table: everything that is compiled once for each instruction set. Planning, tests and benchmarks all go
// through it. Kernels know nothing of graphs or threads; all offsets and strides here are in bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/math.h"
#include "base/strided.h"
#include "simd/isa.h"

namespace tercel::cpu {

using std::byte;
using std::ptrdiff_t;

// What one 32-bit lane of a multiplication holds.
enum class Arithmetic : std::uint8_t {
  kFloat,    // one float32
  kPairs,    // two int16
  kQuads,    // four 8-bit integers
  kBfloats,  // two bfloat16
};
constexpr int elements_per_lane(Arithmetic arithmetic) {
  return std::array{1, 2, 4, 2}[static_cast<std::size_t>(arithmetic)];
}
constexpr bool in_integers(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::kPairs || arithmetic == Arithmetic::kQuads;
}

// What the lanes of a multiplying kernel read.
enum class Form : std::uint8_t {
  kDense,      // all the same four bytes of the input
  kFolded,     // eight bytes, with two lanes for each channel: this fills vectors where there are few outputs
  kDepthwise,  // each its own
};

// Adding it to a sum from 0 to 2^23 gives the bits of the float 2^23 + sum. See requantize.h.
inline constexpr std::int32_t kSumShift = 0x4B000000;

// How results are stored.
struct Finish {
  enum class Kind : std::uint8_t { kFloats, kActivations, kSums };
  Kind kind = Kind::kFloats;
  float low = -kInfinity;  // for floats
  float high = kInfinity;
  const float* slopes = nullptr;  // of negative results, for each channel and some more; or null
  bool hard_swish = false;
  int zero_point = 0;  // for activations
  int lowest = 0;
  int highest = 0;
  bool shifted = false;  // the bias holds kSumShift
};

// Some pixels times one panel of weights. See multiply.h.
struct MultiplyArguments {
  const byte* input = nullptr;
  byte* output = nullptr;
  const byte* addend = nullptr;  // floats laid out like the output, added before the activation; or null
  // Where each pixel is. Both lists go on for kPixelSlack entries that repeat the last.
  const ptrdiff_t* input_pixels = nullptr;
  const ptrdiff_t* output_pixels = nullptr;
  ptrdiff_t pixels = 0;
  const byte* weights = nullptr;
  const byte* partial = nullptr;  // sums to start from in place of the bias, [pixel][vector]; or null
  // Where each step of the sum reads, from the pixel. Where quads saturate, the first tap of each run is complemented,
  // and a negative number follows the last.
  const std::int32_t* taps = nullptr;
  ptrdiff_t tap_count = 0;  // at least 1
  int vectors = 0;          // the panel's width
  int channels = 0;         // to be stored; they reach into the last vector
  Finish finish;
};
inline constexpr int kPixelSlack = 8;
inline constexpr int kMaxPanelChannels = 64;

struct MultiplyKernel {
  void (*run)(const MultiplyArguments&) = nullptr;  // null where the instruction set lacks the arithmetic
  int max_vectors = 0;
  int rows = 0;              // pixels in a register tile of that width
  float macs_per_cycle = 0;  // a rough figure, for choosing among plans
  // Runs the bare multiplying instructions `rounds` times, and returns the multiply-accumulates done.
  double (*peak)(int rounds) = nullptr;
};

// A rectangle of outputs of a depthwise convolution. See sweep.h, slide.h and slide_bytes.h.
struct SlideArguments {
  ConstBlock input;  // by row and by pixel
  ptrdiff_t input_rows = 0;
  ptrdiff_t input_columns = 0;
  // Where the first window starts. No window has more than half its width in the padding of one side.
  ptrdiff_t top = 0;
  ptrdiff_t left = 0;
  ptrdiff_t kernel_rows = 0;
  ptrdiff_t row_step = 0;
  Block output;
  ptrdiff_t rows = 0;
  ptrdiff_t columns = 0;
  ptrdiff_t channels = 0;  // of bytes, no more than fill a vector
  const byte* weights = nullptr;
  const byte* addend = nullptr;  // as for MultiplyArguments, but apart from the output
  Finish finish;
  const byte* padding = nullptr;  // the input's zero point, for as far as the windows of one row reach
  int rounds = 1;                 // of bytes: sets of weights, which add up to those of the layer
};

struct SlideKernel {
  Arithmetic arithmetic = Arithmetic::kFloat;
  int width = 0;
  int stride = 0;
  bool square = false;  // the height and the stride between rows must be the same
  void (*run)(const SlideArguments&) = nullptr;

  // How many rows of output come from each four rows of bytes.
  static constexpr int rows_together(int stride) { return stride == 1 ? 2 : 1; }
  // How many bands of rows share each vector, when there are only `channels`.
  static constexpr int bands_for(ptrdiff_t lanes, ptrdiff_t channels) {
    return static_cast<int>(4 * lanes / (channels <= 16 ? 16 : channels <= 32 ? 32 : 64));
  }
};

// Where the output of one Winograd patch goes: pixel (y, x) to output.data + y * row_stride + x * column_stride.
struct WinogradTile {
  Block output;
  int rows = 0;
  int columns = 0;
  ptrdiff_t channels = 0;
  const byte* bias = nullptr;  // floats or int32; like the multipliers, whole vectors of them
  const float* multipliers = nullptr;
  const byte* addend = nullptr;  // as for MultiplyArguments
  Finish finish;
};

// Winograd's F(size x size, 3 x 3), which has (size + 2)^2 points. See winograd.h. Points are whole vectors of
// channels.
struct WinogradKernel {
  Arithmetic arithmetic = Arithmetic::kFloat;
  int size = 0;  // 0 where the instruction set has no use for the kernel
  // `pixels` lists the patch row by row. Point p goes to points + p * point_stride.
  void (*transform_input)(const byte* const* pixels, ptrdiff_t channels, byte* points,
                          ptrdiff_t point_stride) = nullptr;
  void (*transform_output)(const byte* points, ptrdiff_t point_stride, const WinogradTile& tile) = nullptr;

  // The integer sums that come out exactly are those below this in magnitude.
  std::int64_t sum_limit() const { return std::int64_t{1} << (size == 2 ? 29 : 25); }
};

// real = (stored - zero_point) * scale, where `stored` is the byte, xor `flip`, read as an activation.
struct ByteScale {
  float scale = 1;
  int zero_point = 0;
  int flip = 0;  // 0x80 for the other 8-bit type
};

struct PointwiseParameters {
  UnaryFunction function;
  ByteScale a;
  ByteScale b;
  ByteScale output;
  bool divide = false;   // by the output's scale, instead of multiplying by its reciprocal
  bool bounded = false;  // no result is NaN, or further than 2^30 steps from zero
  int lowest = 0;        // bounds on activations that are written
  int highest = 0;
  std::array<std::uint8_t, 256> table{};
};

// output = f(a) or f(a, b). Columns are dense, except that a binary kernel's input may have a column stride of 0.
// The output may be the very same block as an input.
using PointwiseKernel = void (*)(ConstBlock a, ConstBlock b, Block output, ptrdiff_t rows, ptrdiff_t columns,
                                 const PointwiseParameters&);

// The taps of a pooling window that fall inside the picture, for `count` windows side by side.
struct PoolArguments {
  ConstBlock taps;  // of the first window
  ptrdiff_t rows = 0;
  ptrdiff_t columns = 0;
  ptrdiff_t count = 0;
  ptrdiff_t window_stride = 0;
  ptrdiff_t bytes = 0;  // in a pixel
  byte* output = nullptr;
  ptrdiff_t output_stride = 0;
  float factor = 1;  // for an average
};

enum class Reduction : std::uint8_t { kSum, kMax, kMin, kCount };

// `lines` lines of `length` elements, which each give one float32. Either each line is dense, or the lines are
// side by side and `input.row_stride` leads along them.
struct ReduceArguments {
  ConstBlock input;
  ptrdiff_t lines = 0;
  ptrdiff_t length = 0;
  byte* output = nullptr;
  const ByteScale* scale = nullptr;  // null for an input of floats
  float factor = 1;                  // applied to sums
  float epsilon = 0;                 // for a normalization
  const float* means = nullptr;      // one for each line
};
using ReduceKernel = void (*)(const ReduceArguments&);

using ConvertKernel = void (*)(ConstBlock source, Block target, ptrdiff_t rows, ptrdiff_t columns);

struct WeightRange {
  std::int32_t sum = 0;
  std::int32_t magnitude = 0;  // the sum of absolute values
  std::int32_t largest = 0;    // the greatest w, or ~w for a negative one
};

template <class Kernel, class Enum>
using KernelFor = std::array<Kernel, static_cast<std::size_t>(Enum::kCount)>;

struct Kernels {
  int lanes = 0;  // of 32 bits
  DType activation = DType::kUint8;
  bool quads_saturate = false;  // see simd/vectors.h

  bool shifts_sums = false;  // see requantize.h

  std::array<std::array<MultiplyKernel, 4>, 3> multiplies;  // by Form and Arithmetic
  std::array<SlideKernel, 10> slide;
  std::array<WinogradKernel, 4> winograd;
  // From activations to int16, and from floats to bfloat16.
  ConvertKernel widen = nullptr;
  ConvertKernel shorten = nullptr;
  // For packing: 8-bit weights less their zero point, and those saturated to bytes again.
  WeightRange (*centre)(const byte* stored, bool is_signed, int zero_point, std::int16_t* target,
                        ptrdiff_t count) = nullptr;
  void (*saturate)(const std::int16_t* source, std::int8_t* target, ptrdiff_t count) = nullptr;
  // Lane i of the target gets element i of each of 2 (widened) or 4 rows, as the depthwise kernel's arithmetic needs.
  // It rounds `count` up to whole vectors, in reading and in writing.
  void (*interleave)(const byte* activations, ptrdiff_t row_stride, byte* lanes, ptrdiff_t count) = nullptr;

  void (*copy)(ConstBlock source, Block target, ptrdiff_t rows, ptrdiff_t columns, std::size_t element_size) = nullptr;
  // Each row has two runs of at least 16 bytes, the source's column stride apart, whose elements take turns in the
  // target.
  ConvertKernel weave_bytes = nullptr;
  ConvertKernel weave_words = nullptr;
  // target = the sum of weights[t] * sources[t], over 2 to 4 rows of `count` floats.
  void (*mix)(const byte* const* sources, const float* weights, int taps, byte* target, ptrdiff_t count) = nullptr;

  // Row i of the target is the source's row sources[i], or with more taps a weighted sum of rows of floats. Sums round
  // `bytes` up to whole vectors, in reading and in writing.
  void (*resample)(ConstBlock source, const std::int32_t* sources, const float* weights, int taps, Block target,
                   ptrdiff_t rows, ptrdiff_t bytes) = nullptr;

  KernelFor<PointwiseKernel, Unary> unary{};
  KernelFor<PointwiseKernel, Unary> unary_fused{};  // faster, and not the same bits on every CPU
  KernelFor<PointwiseKernel, Binary> binary{};
  KernelFor<PointwiseKernel, Binary> binary_activations{};
  PointwiseKernel quantize = nullptr;
  PointwiseKernel dequantize = nullptr;
  // For 16-bit numbers, where a `flip` of 0x8000 means unsigned.
  PointwiseKernel quantize_words = nullptr;
  PointwiseKernel dequantize_words = nullptr;
  PointwiseKernel from_halves = nullptr;  // float16 to float32
  PointwiseKernel low_bytes = nullptr;
  PointwiseKernel high_bytes = nullptr;
  PointwiseKernel join_sums = nullptr;  // from int32 to float(a + 256 * b)
  PointwiseKernel look_up = nullptr;
  PointwiseKernel look_up_by_permutes = nullptr;  // for IsaExtras::byte_permutes
  PointwiseKernel clamp_bytes = nullptr;          // between the flips of `a` and `output`

  void (*max_pool)(const PoolArguments&) = nullptr;
  void (*max_pool_activations)(const PoolArguments&) = nullptr;
  void (*average_pool)(const PoolArguments&) = nullptr;

  KernelFor<ReduceKernel, Reduction> reduce_dense{};
  KernelFor<ReduceKernel, Reduction> reduce_across{};
  ReduceKernel arg_max_across = nullptr;  // these two give int64
  ReduceKernel arg_min_across = nullptr;
  ReduceKernel deviations_across = nullptr;  // sums of squared differences from `means`
  // The output is laid out like the input.
  ReduceKernel normalize_dense = nullptr;
  ReduceKernel softmax_dense = nullptr;
  ReduceKernel softmax_across = nullptr;
  // Like `unary_fused`.
  ReduceKernel normalize_fused = nullptr;
  ReduceKernel softmax_fused = nullptr;

  const MultiplyKernel& multiply(Arithmetic arithmetic, Form form = Form::kDense) const {
    return multiplies[static_cast<std::size_t>(form)][static_cast<std::size_t>(arithmetic)];
  }
  ptrdiff_t panel_lanes(Arithmetic arithmetic, Form form = Form::kDense) const {
    return ptrdiff_t{multiply(arithmetic, form).max_vectors} * lanes;
  }
};

// The CPU must have the instruction set.
const Kernels& kernels_for(Isa isa);

}  // namespace tercel::cpu
