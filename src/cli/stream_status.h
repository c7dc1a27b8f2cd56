// How a stream is doing, on standard error: a line that a terminal rewrites in place, or one every ten seconds.
#pragma once

#include <chrono>
#include <mutex>
#include <string>
#include <vector>

#include "tercel/camera.h"

namespace tercel::cli {

class StreamStatus {
 public:
  using Clock = std::chrono::steady_clock;

  explicit StreamStatus(bool quiet);

  // Any thread may call this.
  void tell(std::string_view message);
  // Writes a line to standard output, whole and at once. False if that fails.
  bool print(std::string line);

  void count(double latency_ms);
  // Does nothing unless it is time.
  void show(const std::vector<Camera>& cameras);
  void summarize(const std::vector<Camera>& cameras);

 private:
  struct Tally {
    Clock::time_point start = Clock::now();
    std::int64_t frames = 0;
    double total_ms = 0;
    double most_ms = 0;

    std::string text() const;
  };

  void erase();
  void redraw();

  const bool quiet_;
  const bool terminal_;
  const bool shares_terminal_;  // with standard output
  Tally whole_;
  Tally recent_;
  std::mutex mutex_;
  std::string line_;  // what the terminal shows
};

}  // namespace tercel::cli
