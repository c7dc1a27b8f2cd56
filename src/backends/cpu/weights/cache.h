// Lets the plans for several input shapes share their packed weights.
#pragma once

#include <functional>
#include <map>

#include "backends/cpu/weights/packed.h"

namespace tercel::cpu {

struct WeightKey {
  const Filter& filter;
  Ints layout;  // every other choice that went into the packing
};

class WeightCache {
 public:
  // A model with one plan has nothing to share.
  explicit WeightCache(bool enabled) : enabled_(enabled) {}

  std::shared_ptr<const PackedWeights> find_or_pack(const WeightKey& key, const std::function<PackedWeights()>& pack);

 private:
  bool enabled_;
  // By a hash of the contents, since the passes make some weights anew for each plan. Plans own them.
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::weak_ptr<const PackedWeights>> entries_;
};

}  // namespace tercel::cpu
