#include "backends/cpu/kernels/table.h"

#include "base/error.h"

// The build defines TERCEL_VARIANTS as a list of TERCEL_EACH(namespace).
#define TERCEL_EACH(variant)          \
  namespace tercel::variant {         \
  extern const cpu::Kernels kKernels; \
  }
TERCEL_VARIANTS
#undef TERCEL_EACH

namespace tercel::cpu {

const Kernels& kernels_for(Isa isa) {
#define TERCEL_EACH(variant) \
  if (name_of(isa) == #variant) return variant::kKernels;
  TERCEL_VARIANTS
  unsupported("this build has no kernels for {}; choose others with TERCEL_ISA", name_of(isa));
}

}  // namespace tercel::cpu
