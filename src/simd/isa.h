// The choice of instruction set at run time.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tercel {

// The variants that kernels are compiled for (see cmake/Variants.cmake), each better than those before it.
enum class Isa : std::uint8_t { kPortable, kSse4, kAvx2, kAvxVnni, kAvx512, kAvx512Vnni, kNeonDot };

std::string_view name_of(Isa isa);
// Refuses a name that is no variant of this architecture.
Isa isa_named(std::string_view name);

// Those that were built and that this CPU can run, worst first.
std::vector<Isa> usable_isas();

// The best of them that TERCEL_ISA allows.
Isa chosen_isa();

// Single instructions that some CPUs add to Isa::kAvx512Vnni. They get no variant of their own.
struct IsaExtras {
  bool byte_permutes = false;  // VBMI
  bool bfloats = false;        // where their dot product is faster than float32, which Intel's is not
};
IsaExtras isa_extras();

}  // namespace tercel
