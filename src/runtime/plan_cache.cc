#include "runtime/plan_cache.h"

#include <pthread.h>

#include <algorithm>
#include <shared_mutex>

namespace tercel::runtime {
namespace {

// Held by every thread that is inside a cache, and taken by fork, so that no child inherits a cache that is locked.
std::shared_mutex& fork_barrier() {
  static std::shared_mutex* barrier = [] {
    pthread_atfork([] { barrier->lock(); }, [] { barrier->unlock(); }, [] { barrier = new std::shared_mutex; });
    return new std::shared_mutex;
  }();
  return *barrier;
}

}  // namespace

std::shared_ptr<const Segment> PlanCache::get(const OpenGraph& graph, std::span<const Tensor> inputs) {
  Ints key = graph.key(inputs);
  const std::shared_lock no_fork(fork_barrier());
  if (auto segment = find(key)) return segment;
  const std::lock_guard lock(planning_);
  if (auto segment = find(key)) return segment;
  auto segment = std::make_shared<const Segment>(graph.close(inputs), *backend_);
  insert({std::move(key), segment, segment->plan().info().working_bytes});
  return segment;
}

std::shared_ptr<const Segment> PlanCache::find(const Ints& key) {
  const std::lock_guard lock(listing_);
  const auto entry = std::ranges::find(entries_, key, &Entry::key);
  if (entry == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, entry);
  return entry->segment;
}

void PlanCache::insert(Entry entry) {
  std::list<Entry> dropped;  // freed outside the lock
  const std::lock_guard lock(listing_);
  entries_.push_front(std::move(entry));
  std::size_t count = 0;
  int64_t bytes = 0;
  const auto first_dropped = std::ranges::find_if(entries_, [&](const Entry& kept) {
    bytes += kept.bytes;
    return ++count > kMaxPlans || (count > kKeptPlans && bytes > kMaxBytes);
  });
  dropped.splice(dropped.end(), entries_, first_dropped, entries_.end());
}

}  // namespace tercel::runtime
