// Where quads saturate, their products are summed in 16 bits for as long as the weights allow, which spares most of the
// instructions that widen them. Such a stretch of taps is a run.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tercel::cpu {

// 255 times this is the most that 16 bits hold. Within a run, it bounds the positive weights of each half lane, and
// also the negative ones.
inline constexpr int kRunLimit = 128;

struct RunOrder {
  int row;
  bool starts_run;
};

// An order of the rows of `weights`, each of which is a run by itself, that makes few runs. Runs of one length lie
// together, so that the kernel's branches can be predicted.
std::vector<RunOrder> arrange_runs(std::span<const std::int8_t> weights, std::size_t row_length);

}  // namespace tercel::cpu
