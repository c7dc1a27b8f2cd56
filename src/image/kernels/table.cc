#include "image/kernels/table.h"

#include "base/error.h"

// The build defines TERCEL_VARIANTS as a list of TERCEL_EACH(namespace).
#define TERCEL_EACH(variant)                  \
  namespace tercel::variant {                 \
  extern const pixels::Kernels kPixelKernels; \
  }
TERCEL_VARIANTS
#undef TERCEL_EACH

const tercel::pixels::Kernels& tercel::pixels::kernels_for(Isa isa) {
#define TERCEL_EACH(variant) \
  if (name_of(isa) == #variant) return variant::kPixelKernels;
  TERCEL_VARIANTS
  unsupported("this build has no kernels for {}; choose others with TERCEL_ISA", name_of(isa));
}
