#include "simd/isa.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/error.h"
#include "tercel/system.h"

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace tercel {
namespace {

struct Variant {
  Isa isa;
  bool usable;
};

// Each test covers every feature that the variant's compiler flags enable.
std::vector<Variant> variants() {
#ifdef __x86_64__
  const auto leaf = [](unsigned number, unsigned part) {
    std::array<unsigned, 4> registers{};
    __get_cpuid_count(number, part, registers.data(), &registers[1], &registers[2], &registers[3]);
    return registers;
  };
  __builtin_cpu_init();  // its tests for AVX and AVX-512 also ask whether the system saves those registers
  const bool sse4 = __builtin_cpu_supports("ssse3") && __builtin_cpu_supports("sse4.1") &&
                    __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
  const bool avx2 = sse4 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") && (leaf(1, 0)[2] & bit_F16C) != 0;
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return {{Isa::kPortable, true}, {Isa::kSse4, sse4},
          {Isa::kAvx2, avx2},     {Isa::kAvxVnni, avx2 && leaf(7, 0)[0] >= 1 && (leaf(7, 1)[0] & (1U << 4)) != 0},
          {Isa::kAvx512, avx512}, {Isa::kAvx512Vnni, avx512 && __builtin_cpu_supports("avx512vnni")}};
#elif defined(__aarch64__)
  constexpr auto kNeeded = HWCAP_ASIMDDP | HWCAP_ASIMDRDM | HWCAP_ATOMICS | HWCAP_CRC32;
  return {{Isa::kPortable, true}, {Isa::kNeonDot, (getauxval(AT_HWCAP) & kNeeded) == kNeeded}};
#else
  return {{Isa::kPortable, true}};
#endif
}

}  // namespace

std::string_view name_of(Isa isa) {
  static constexpr std::array<std::string_view, 7> kNames = {"portable", "sse4",        "avx2",    "avx_vnni",
                                                             "avx512",   "avx512_vnni", "neon_dot"};
  return kNames.at(static_cast<std::size_t>(isa));
}

Isa isa_named(std::string_view name) {
  const auto letters = [](std::string_view text) {  // "AVX-512 VNNI" is "avx512_vnni"
    std::string result;
    for (const unsigned char letter : text) {
      if (std::isalnum(letter) != 0) result += static_cast<char>(std::tolower(letter));
    }
    return result;
  };
  std::vector<std::string_view> names;
  for (const Variant& variant : variants()) {
    if (letters(names.emplace_back(name_of(variant.isa))) == letters(name)) return variant.isa;
  }
  invalid_argument("there is no instruction set '{}'; give one of {}", name, fmt::join(names, ", "));
}

std::vector<Isa> usable_isas() {
#define TERCEL_EACH(variant) std::string_view(#variant),
  static constexpr std::array kBuilt = {TERCEL_VARIANTS};
#undef TERCEL_EACH
  std::vector<Isa> isas;
  for (const Variant& variant : variants()) {
    if (variant.usable && std::ranges::count(kBuilt, name_of(variant.isa)) > 0) isas.push_back(variant.isa);
  }
  return isas;
}

IsaExtras isa_extras() {
#ifdef __x86_64__
  __builtin_cpu_init();
  return {__builtin_cpu_supports("avx512vbmi") != 0, __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd")};
#else
  return {};
#endif
}

Isa chosen_isa() {
  static const Isa kChosen = [] {
    std::vector<Isa> isas = usable_isas();
    if (const char* name = std::getenv("TERCEL_ISA"); name != nullptr && *name != 0) {  // NOLINT(concurrency-mt-unsafe)
      const Isa cap = in_context([] { return "TERCEL_ISA"; }, [&] { return isa_named(name); });
      std::erase_if(isas, [&](Isa isa) { return isa > cap; });
    }
    if (isas.empty()) unsupported("this build has no kernels for this CPU; build it with the default TERCEL_VARIANTS");
    return isas.back();
  }();
  return kChosen;
}

std::string_view isa() { return name_of(chosen_isa()); }

}  // namespace tercel
