// The text of the programs. Each has one kernel, `run`, which serves every layer of its kind.
#pragma once

#include <cstdint>
#include <string>

namespace tercel::opencl {

enum class Program : std::uint8_t {
  kConvolveFloats,
  kConvolveHalves,
  kConvolveBytes,
  kSlide,
  kMatMul,
  kMap,
  kResize,
  kReduce,
};

std::string source_of(Program program);

}  // namespace tercel::opencl
