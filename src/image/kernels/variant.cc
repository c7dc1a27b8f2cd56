// The kernels for pixels, compiled once for each instruction set.
#include "image/kernels/bilinear.h"
#include "image/kernels/colors.h"
#include "image/kernels/filters.h"
#include "image/kernels/levels.h"

namespace tercel::TERCEL_VARIANT {

extern const pixels::Kernels kPixelKernels = {.narrow = narrow_gray,
                                              .yuv_to_rgb = yuv_to_rgb,
                                              .demosaic = demosaic,
                                              .rearrange = rearrange,
                                              .interpolate = interpolate,
                                              .window_bytes = kVectorBytes,
                                              .sum_rows = sum_rows,
                                              .interleave = interleave_planes,
                                              .sum_columns = sum_columns,
                                              .normalize = normalize,
                                              .add = add_offset};

}  // namespace tercel::TERCEL_VARIANT
