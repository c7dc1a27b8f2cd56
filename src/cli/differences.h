// Differences between tensors as JSON.
#pragma once

#include "cli/printing.h"
#include "tercel/compare.h"

namespace tercel::cli {

// An SNR that is not finite is null.
inline Json differences_json(const std::vector<Difference>& differences) {
  Json list = Json::array();
  for (const Difference& one : differences) {
    list.push_back({{"name", one.name},
                    {"type", one.type},
                    {"snr_db", one.snr},
                    {"channel_snr_db", one.channel_snr},
                    {"max_error", one.max_error}});
  }
  return list;
}

}  // namespace tercel::cli
