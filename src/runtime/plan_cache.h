// Plans for the shapes that a model has met lately.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <span>

#include "runtime/segment.h"

namespace tercel::runtime {

// Safe for any number of threads, and across fork.
class PlanCache {
 public:
  // The least recently used plans go when there are more than kMaxPlans, or when those beyond the newest kKeptPlans
  // bring their working memory past kMaxBytes.
  static constexpr std::size_t kMaxPlans = 32;
  static constexpr std::size_t kKeptPlans = 4;
  static constexpr int64_t kMaxBytes = int64_t{256} << 20;

  explicit PlanCache(std::unique_ptr<Backend> backend) : backend_(std::move(backend)) {}

  // The segment that runs `graph` on `inputs`, planned now if need be. It stays valid when the cache drops it.
  std::shared_ptr<const Segment> get(const OpenGraph& graph, std::span<const Tensor> inputs);

 private:
  struct Entry {
    Ints key;
    std::shared_ptr<const Segment> segment;
    int64_t bytes;
  };

  std::shared_ptr<const Segment> find(const Ints& key);
  void insert(Entry entry);

  std::mutex planning_;  // guards backend_. Runs whose plans exist never wait for it.
  std::unique_ptr<Backend> backend_;
  std::mutex listing_;        // guards entries_
  std::list<Entry> entries_;  // the latest used first
};

}  // namespace tercel::runtime
