#include "base/log.h"

#include <iostream>
#include <mutex>

#include "tercel/system.h"

namespace tercel {
namespace {

struct Log {
  std::mutex mutex;
  std::function<void(std::string_view)> handler;
};

Log& the_log() {
  static auto* const kLog = new Log;
  return *kLog;
}

}  // namespace

void warn(std::string_view message) {
  std::unique_lock lock(the_log().mutex);
  const auto handler = the_log().handler;
  lock.unlock();
  if (handler) {
    handler(message);
  } else {
    std::cerr << "tercel: warning: " << message << '\n';
  }
}

void set_log_handler(std::function<void(std::string_view)> handler) {
  const std::lock_guard lock(the_log().mutex);
  the_log().handler = std::move(handler);
}

}  // namespace tercel
