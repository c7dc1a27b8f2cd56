#include "backends/opencl/programs/sources.h"

#include <fmt/format.h>

#include <array>

#include "base/math.h"
#include "opencl_kernels.h"

namespace tercel::opencl {
namespace {

// Lanes for base/math.h that write down each operation as a line of OpenCL C, so that the device has the CPU's very
// functions.
struct WrittenLanes {
  struct Vector {
    int number;  // of its variable
  };

  static inline thread_local std::string text;
  static inline thread_local int count = 0;

  // In `expression`, {0} to {2} stand for the operands.
  [[gnu::noinline]] static Vector write(const char* expression, Vector a = {}, Vector b = {}, Vector c = {}) {
    const auto name = [](Vector vector) { return fmt::format("v{}", vector.number); };
    text += fmt::format("const float4 v{} = {};\n", ++count,
                        fmt::format(fmt::runtime(expression), name(a), name(b), name(c)));
    return {count};
  }

  [[gnu::noinline]] static Vector set(float value) {
    return write(fmt::format("as_float({:#x}u)", std::bit_cast<std::uint32_t>(value)).c_str());
  }
  static Vector multiply_add(Vector a, Vector b, Vector c) { return write("{0} * {1} + {2}", a, b, c); }
  static Vector select(Vector mask, Vector yes, Vector no) {
    return write("select({2}, {1}, as_int4({0}))", mask, yes, no);
  }
  static Vector min(Vector a, Vector b) { return write("select({1}, {0}, {0} < {1})", a, b); }
  static Vector max(Vector a, Vector b) { return write("select({1}, {0}, {0} > {1})", a, b); }
  static Vector abs(Vector x) { return write("fabs({0})", x); }
  static Vector copy_sign(Vector magnitude, Vector sign) { return write("copysign({0}, {1})", magnitude, sign); }
  static Vector sqrt(Vector x) { return write("sqrt({0})", x); }
  static Vector floor(Vector x) { return write("floor({0})", x); }
  static Vector round(Vector x) { return write("rint({0})", x); }
  static Vector shift_left_23(Vector x) { return write("as_float4(as_uint4({0}) << 23)", x); }
  static Vector exponent_field(Vector x) { return write("convert_float4(as_uint4({0}) >> 23)", x); }
  static Vector mantissa(Vector x) { return write("as_float4((as_uint4({0}) & 0x7FFFFFu) | 0x3F800000u)", x); }
};

using Written = WrittenLanes::Vector;
Written operator+(Written a, Written b) { return WrittenLanes::write("{0} + {1}", a, b); }
Written operator-(Written a, Written b) { return WrittenLanes::write("{0} - {1}", a, b); }
Written operator*(Written a, Written b) { return WrittenLanes::write("{0} * {1}", a, b); }
Written operator/(Written a, Written b) { return WrittenLanes::write("{0} / {1}", a, b); }
Written operator<(Written a, Written b) { return WrittenLanes::write("as_float4({0} < {1})", a, b); }
Written operator>(Written a, Written b) { return WrittenLanes::write("as_float4({0} > {1})", a, b); }
Written operator==(Written a, Written b) { return WrittenLanes::write("as_float4({0} == {1})", a, b); }

// A function with a case for each `Kind`. Its operands are v1, v2 and v3.
template <class Kind, class Apply>
std::string write_function(std::string_view signature, const Apply& apply) {
  std::string text = fmt::format("float4 {} {{\nswitch (kind) {{\n", signature);
  for (int kind = 0; kind < static_cast<int>(Kind::kCount); ++kind) {
    WrittenLanes::count = 3;
    with_constant(static_cast<Kind>(kind), [&](auto constant) {
      const Written result = apply(constant);
      text +=
          fmt::format("case {}: {{\n{}return v{};\n}}\n", kind, std::exchange(WrittenLanes::text, {}), result.number);
    });
  }
  return text + "}\nreturn v1;\n}\n";
}

std::string write_functions() {
  using Functions = Math<WrittenLanes>;
  return write_function<Unary>("unary(int kind, float4 v1, float4 v2, float4 v3)",
                               [](auto kind) { return Functions::apply<decltype(kind)::value>({1}, {2}, {3}); }) +
         write_function<Binary>("binary(int kind, float4 v1, float4 v2)",
                                [](auto kind) { return Functions::apply<decltype(kind)::value>({1}, {2}); });
}

}  // namespace

std::string source_of(Program program) {
  constexpr std::array kTypes = {"FLOATS", "HALVES", "BYTES"};
  constexpr std::array kKernels = {text::convolve, text::convolve, text::convolve, text::slide,
                                   text::matmul,   text::map,      text::resize,   text::reduce};
  const auto index = static_cast<std::size_t>(program);
  return fmt::format("#pragma OPENCL FP_CONTRACT OFF\n#define SUM_RUN {}\n#define {}\n{}{}{}{}", kSumRun,
                     kTypes.at(index < kTypes.size() ? index : 0), text::parameters, write_functions(), text::common,
                     kKernels.at(index));
}

}  // namespace tercel::opencl
