// One instruction set's table. It is a constant, so none of this file's code runs before the CPU has been checked.
#include "backends/cpu/kernels/movement.h"
#include "backends/cpu/kernels/multiply.h"
#include "backends/cpu/kernels/packing.h"
#include "backends/cpu/kernels/pointwise.h"
#include "backends/cpu/kernels/pool.h"
#include "backends/cpu/kernels/reduce.h"
#include "backends/cpu/kernels/slide.h"
#include "backends/cpu/kernels/slide_bytes.h"
#include "backends/cpu/kernels/sweep.h"
#include "backends/cpu/kernels/winograd.h"
#include "backends/cpu/kernels/words.h"

namespace tercel::TERCEL_VARIANT {
namespace {

// The kernel that `choose` gives for each enumerator, which it gets as a compile-time constant.
template <class Enum, class Choose>
consteval auto for_each_kind(Choose choose) {
  return [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{choose(std::integral_constant<Enum, static_cast<Enum>(kIndex)>{})...};
  }(std::make_integer_sequence<int, static_cast<int>(Enum::kCount)>{});
}

}  // namespace

extern const cpu::Kernels kKernels;
constinit const cpu::Kernels kKernels = {
    .lanes = kLanes,
    .activation = dtype_of<Activation>(),
    .quads_saturate = kQuadsSaturate,

    .shifts_sums = kShiftsSums,
    .multiplies = {multiply_kernels<Form::kDense>(), multiply_kernels<Form::kFolded>(),
                   multiply_kernels<Form::kDepthwise>()},
    .slide = {sweep_kernel<1>(), sweep_kernel<2>(), slide_kernel<5, 1>(), slide_kernel<5, 2>(), slide_kernel<7, 1>(),
              byte_slide_kernel<3, 1>(), byte_slide_kernel<3, 2>(), byte_slide_kernel<5, 1>(),
              byte_slide_kernel<5, 2>(), byte_slide_kernel<7, 1>()},
    .winograd = {winograd_kernel<Arithmetic::kFloat, 2>(), winograd_kernel<Arithmetic::kFloat, 4>(),
                 winograd_kernel<Arithmetic::kPairs, 2>(), winograd_kernel<Arithmetic::kPairs, 4>()},
    .widen = widen,
    .shorten = kHasBfloats ? shorten : nullptr,
    .centre = centre,
    .saturate = saturate,
    .interleave = interleave,
    .copy = copy,
    .weave_bytes = weave_halves<std::uint8_t>,
    .weave_words = weave_halves<std::uint32_t>,
    .mix = mix<>,
    .resample = resample,
    .unary = for_each_kind<Unary>([](auto kind) { return &unary<kind(), false>; }),
    .unary_fused =
        for_each_kind<Unary>([](auto kind) { return &unary < kind(), is_transcendental(kind()) && HWY_NATIVE_FMA > ; }),
    .binary = for_each_kind<Binary>([](auto kind) { return &binary<kind()>; }),
    .binary_activations = for_each_kind<Binary>([](auto kind) { return &binary_activations<kind()>; }),
    .quantize = quantize,
    .dequantize = dequantize,
    .quantize_words = quantize_words,
    .dequantize_words = dequantize_words,
    .from_halves = from_halves,
    .low_bytes = bytes_of_words<false>,
    .high_bytes = bytes_of_words<true>,
    .join_sums = join_sums,
    .look_up = look_up,
#ifdef TERCEL_HAS_EXTRAS
    .look_up_by_permutes = look_up_by_permutes,
#endif
    .clamp_bytes = clamp_bytes,
    .max_pool = pool<FloatMaximum>,
    .max_pool_activations = pool<ActivationMaximum>,
    .average_pool = pool<FloatAverage>,
    .reduce_dense = for_each_kind<Reduction>([](auto kind) { return &reduce_dense<kind()>; }),
    .reduce_across = for_each_kind<Reduction>([](auto kind) { return &reduce_across<kind(), false>; }),
    .arg_max_across = arg_extreme_across<true>,
    .arg_min_across = arg_extreme_across<false>,
    .deviations_across = reduce_across<Reduction::kSum, true>,
    .normalize_dense = normalize_dense<false>,
    .softmax_dense = softmax_dense,
    .softmax_across = softmax_across,
    .normalize_fused = normalize_dense<true>,
    .softmax_fused = softmax_fused,
};

}  // namespace tercel::TERCEL_VARIANT
