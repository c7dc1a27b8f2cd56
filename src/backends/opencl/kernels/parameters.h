// What a kernel is told. This file is both C++ and OpenCL C.
//
// Every kernel takes a run's arena, the plan's constants, and the offset of its Parameters among those constants. It
// sees its output as rows of channels, and works on quads: four neighbouring channels of a row.
#ifndef __OPENCL_VERSION__
#pragma once
namespace tercel::opencl {
#endif
// NOLINTBEGIN(modernize-avoid-c-arrays,performance-enum-size,cppcoreguidelines-avoid-c-arrays)

enum { kGroupSize = 64, kTileRows = 4, kMostOperations = 16, kMostAxes = 8 };
enum { kFloats, kHalves, kUnsignedBytes, kSignedBytes };

// A tensor. Reading it gives (stored - zero) * scale.
struct Place {
  int in_arena;  // or else among the constants
  int offset;    // in bytes, a multiple of 64
  int type;
  float zero;
  float scale;
};

enum {
  kRead,            // (x - operand.zero) * operand.scale
  kWrite,           // round(x * operand.scale) + operand.zero, held within [alpha, beta]
  kUnary,           // function(x, alpha, beta)
  kBinary,          // function(x, operand)
  kBinaryReversed,  // function(operand, x)
  kTable,           // operand[the byte x]
};

// A part of the epilogue, which each result goes through before it is stored.
struct Operation {
  int kind;
  int function;
  float alpha;
  float beta;
  struct Place operand;
  // The operand's element is (row / divisor % modulus) * pitch + channel * step. A modulus of 0 stands for just `row`.
  int divisor;
  int modulus;
  int pitch;
  int step;
};

struct WindowAxis {
  int input;
  int output;
  int taps;
  int stride;
  int dilation;
  int pad;
};

enum { kSum, kMaximum, kMinimum, kWeightedSum };

struct Parameters {
  struct Place input;
  struct Place weights;
  struct Place output;
  int rows;
  int channels;
  int mode;
  int table;  // the offset of 64-bit biases for integer sums, or of the sources of a resize; else -1
  int depth;  // the length of a sum
  int groups;
  int slices;  // the work items that share one sum
  struct WindowAxis y;
  struct WindowAxis x;
  // Two strided views of one shape, in elements, with the innermost axis first.
  int rank;
  int starts[2];
  int shape[kMostAxes + 1];
  int strides[2][kMostAxes + 1];
  int operation_count;
  struct Operation operations[kMostOperations];
};

// NOLINTEND(modernize-avoid-c-arrays,performance-enum-size,cppcoreguidelines-avoid-c-arrays)
#ifndef __OPENCL_VERSION__
}  // namespace tercel::opencl
#endif
