#include "runtime/recorder.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace tercel::runtime {

std::optional<ErrorKind> kind_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    return error.kind();
  } catch (...) {
    return std::nullopt;
  }
}

void Recorder::note_success(Clock::time_point start, bool batched) {
  const Clock::time_point end = Clock::now();
  Sample& sample = latest_[completed_++ % std::ssize(latest_)];
  sample.latency.store(end - start, std::memory_order_relaxed);
  sample.end.store(end, std::memory_order_release);
  if (batched) ++batched_;
}

void Recorder::note_failure(const std::exception_ptr& failure) {
  const std::optional<ErrorKind> kind = kind_of(failure);
  ++(kind == ErrorKind::kTimeout ? timed_out_ : kind == ErrorKind::kCancelled ? cancelled_ : failed_);
}

Statistics Recorder::summary() const {
  constexpr std::chrono::seconds kWindow{5};
  Statistics summary{completed_, failed_, timed_out_, cancelled_, batched_};
  const Clock::time_point now = Clock::now();
  Clock::time_point first_start = now;
  int recent = 0;
  std::vector<Seconds> latencies;
  for (const Sample& sample : latest_) {
    const Clock::time_point end = sample.end;
    if (end == Clock::time_point()) continue;
    const Clock::duration latency = sample.latency;
    latencies.emplace_back(latency);
    if (now - end > kWindow) continue;
    ++recent;
    first_start = std::min(first_start, end - latency);
  }
  if (first_start < now) summary.rate = recent / Seconds(now - first_start).count();
  if (latencies.empty()) return summary;
  std::ranges::sort(latencies);
  const auto percentile = [&](std::size_t share) { return latencies[(latencies.size() * share + 99) / 100 - 1]; };
  const Seconds total = std::accumulate(latencies.begin(), latencies.end(), Seconds());
  summary.latency = {total / latencies.size(), percentile(50), percentile(90), percentile(99), latencies.back()};
  return summary;
}

}  // namespace tercel::runtime
