#include "backends/cpu/weights/cache.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <span>

namespace tercel::cpu {

void WeightCache::expect_use(const Tensor& weights) {
  // Plans that come and go must be able to free their weights one by one. The margin is for biases and padding.
  const auto bytes = static_cast<int64_t>(weights.size_bytes());
  if (uses_[weights.data()]++ == 0 && !many_plans_) shelf_.expect(bytes + bytes / 4 + 32 * weights.shape()[0]);
}

std::shared_ptr<const PackedWeights> WeightCache::find_or_pack(const WeightKey& key,
                                                               const std::function<PackedWeights(Shelf&)>& pack) {
  const auto shelve = [&] {
    auto packed = std::make_shared<const PackedWeights>(pack(shelf_));
    shelf_.shrink(packed->data.get(), packed->bytes);
    return packed;
  };
  if (!many_plans_ && uses_[key.filter.weights.data()] < 2) return shelve();
  const Filter& filter = key.filter;
  std::vector<XXH128_hash_t> parts;
  const auto digest = [](const auto& range) { return XXH3_128bits(range.data(), std::span(range).size_bytes()); };
  const Ints settings = {static_cast<int64_t>(filter.weights.dtype()), filter.groups, filter.dilated ? 1 : 0,
                         filter.input_zero_point, filter.rectified ? 1 : 0};
  parts = {digest(std::span(bytes_of(filter.weights), filter.weights.size_bytes())),
           digest(filter.weights.shape()),
           digest(settings),
           digest(key.layout),
           digest(filter.bias),
           digest(filter.product.bias),
           digest(filter.product.multiplier)};
  if (filter.quantization) parts.push_back(digest(filter.quantization->zero_point));
  const XXH128_hash_t hash = digest(parts);

  std::weak_ptr<const PackedWeights>& entry = entries_[{hash.high64, hash.low64}];
  std::shared_ptr<const PackedWeights> packed = entry.lock();
  if (packed != nullptr) return packed;
  entry = packed = shelve();
  std::erase_if(entries_, [](const auto& other) { return other.second.expired(); });
  return packed;
}

}  // namespace tercel::cpu
