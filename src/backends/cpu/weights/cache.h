// Lets layers with the same weights share their packed form: in plans for several input shapes, or in an unrolled loop.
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
  explicit WeightCache(bool many_plans) : many_plans_(many_plans) {}

  // In a model with one plan, only weights that are announced more than once are worth hashing.
  void expect_use(const Tensor& weights);

  std::shared_ptr<const PackedWeights> find_or_pack(const WeightKey& key,
                                                    const std::function<PackedWeights(Shelf&)>& pack);

 private:
  bool many_plans_;
  Shelf shelf_;
  std::map<const void*, int> uses_;
  // By a hash of the contents, since the passes make some weights anew for each plan. Plans own them.
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::weak_ptr<const PackedWeights>> entries_;
};

}  // namespace tercel::cpu
