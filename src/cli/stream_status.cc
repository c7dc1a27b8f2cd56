#include "cli/stream_status.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>

#include "cli/printing.h"

namespace tercel::cli {
namespace {

std::string counts_text(const CameraStats& stats) {
  return fmt::format("{} delivered, {} skipped, {} incomplete, {} missing, {} reconnects", stats.delivered,
                     stats.skipped, stats.incomplete, stats.missing, stats.reconnects);
}

}  // namespace

std::string StreamStatus::Tally::text() const {
  if (frames == 0) return "no frames";
  const auto count = static_cast<double>(frames);
  return fmt::format("{:.1f} fps, latency {:.1f} ms (most {:.1f})", count / Seconds(Clock::now() - start).count(),
                     total_ms / count, most_ms);
}

StreamStatus::StreamStatus(bool quiet)
    : quiet_(quiet), terminal_(isatty(STDERR_FILENO) != 0), shares_terminal_(terminal_ && isatty(STDOUT_FILENO) != 0) {}

void StreamStatus::erase() {
  if (!line_.empty()) static_cast<void>(std::fputs("\r\x1b[K", stderr));
}

void StreamStatus::redraw() { static_cast<void>(std::fputs(line_.c_str(), stderr)); }

void StreamStatus::tell(std::string_view message) {
  const std::lock_guard lock(mutex_);
  erase();
  cli::tell(message);
  redraw();
}

bool StreamStatus::print(std::string line) {
  line += '\n';
  std::unique_lock lock(mutex_, std::defer_lock);
  if (shares_terminal_) {
    lock.lock();
    erase();
  }
  const bool written = std::fwrite(line.data(), 1, line.size(), stdout) == line.size() && std::fflush(stdout) == 0;
  if (shares_terminal_) redraw();
  return written;
}

void StreamStatus::count(double latency_ms) {
  if (whole_.frames == 0) whole_.start = Clock::now() - std::chrono::microseconds(std::int64_t(1000 * latency_ms));
  for (Tally* tally : {&whole_, &recent_}) {
    ++tally->frames;
    tally->total_ms += latency_ms;
    tally->most_ms = std::max(tally->most_ms, latency_ms);
  }
}

void StreamStatus::show(const std::vector<Camera>& cameras) {
  if (quiet_ || Clock::now() - recent_.start < Seconds(terminal_ ? 1 : 10)) return;
  CameraStats sum;
  for (const Camera& camera : cameras) {
    const CameraStats stats = camera.stats();
    for (const auto count : {&CameraStats::delivered, &CameraStats::skipped, &CameraStats::incomplete,
                             &CameraStats::missing, &CameraStats::reconnects}) {
      sum.*count += stats.*count;
    }
  }
  const std::string text = fmt::format("{}; {}", std::exchange(recent_, {}).text(), counts_text(sum));
  if (!terminal_) return tell(text);
  winsize window{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  const std::lock_guard lock(mutex_);
  erase();
  line_ = text.substr(0, window.ws_col > 1 ? window.ws_col - 1 : text.size());  // one that wraps cannot be rewritten
  redraw();
}

void StreamStatus::summarize(const std::vector<Camera>& cameras) {
  {
    const std::lock_guard lock(mutex_);
    erase();
    line_.clear();
  }
  if (quiet_) return;
  for (const Camera& camera : cameras) tell(fmt::format("{}: {}", camera.source(), counts_text(camera.stats())));
  tell(whole_.text());
}

}  // namespace tercel::cli
