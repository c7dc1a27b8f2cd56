// Lays out the buffers of a run in one block of memory.
#include <map>
#include <numeric>

#include "backends/cpu/plan.h"

namespace tercel::cpu {

// Walks through the steps with a list of gaps. Taking the lowest gap that fits keeps the memory in use small and warm.
int64_t lay_out_arena(std::vector<Buffer>& buffers) {
  struct Event {
    int step;
    bool ends;
    Buffer* buffer;
  };
  std::vector<bool> bequeathed(buffers.size());
  for (const Buffer& buffer : buffers) {
    if (buffer.takes_over >= 0) bequeathed[buffer.takes_over] = true;
  }
  std::vector<Event> events;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    Buffer& buffer = buffers[i];
    if (buffer.kind != Buffer::Kind::kArena || buffer.first_step < 0) continue;
    events.push_back({buffer.first_step, false, &buffer});
    if (!bequeathed[i]) events.push_back({buffer.last_step, true, &buffer});
  }
  std::ranges::sort(events, {}, [](const Event& event) {
    return std::tuple(event.step, event.ends, -event.buffer->bytes, event.buffer);
  });

  constexpr int64_t kEndless = std::numeric_limits<int64_t>::max();
  std::map<int64_t, int64_t> gaps = {{0, kEndless}};  // from start to end
  int64_t total = 0;
  for (const auto& [step, ends, buffer] : events) {
    const int64_t size = round_up<int64_t>(buffer->bytes + kAlignment, kAlignment);  // see Planner::has_slack
    if (!ends && buffer->takes_over >= 0) {
      buffer->position = buffers[buffer->takes_over].position;
      continue;
    }
    if (!ends) {
      const auto gap =
          std::ranges::find_if(gaps, [&](const auto& candidate) { return candidate.second - candidate.first >= size; });
      const auto [start, end] = *gap;
      gaps.erase(gap);
      if (start + size < end) gaps.emplace(start + size, end);
      buffer->position = start;
      total = std::max(total, start + size);
      check_memory(total, "running the model");
      continue;
    }
    auto gap = gaps.emplace(buffer->position, buffer->position + size).first;
    if (gap != gaps.begin() && std::prev(gap)->second == gap->first) --gap;
    for (auto next = std::next(gap); next != gaps.end() && next->first == gap->second; next = gaps.erase(next))
      gap->second = next->second;
  }
  return total;
}

}  // namespace tercel::cpu
