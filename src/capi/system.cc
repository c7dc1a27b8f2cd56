// Errors, and the functions that are about the whole process.
#include "tercel/system.h"

#include "capi/handles.h"

namespace tercel::capi {
namespace {

thread_local std::string last_message;

static_assert(static_cast<int>(ErrorKind::kDevice) + 1 == TERCEL_DEVICE_ERROR);

}  // namespace

tercel_status status_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    last_message = error.what();
    return static_cast<tercel_status>(static_cast<int>(error.kind()) + 1);
  } catch (const std::bad_alloc&) {
    last_message = "out of memory";
    return TERCEL_LIMIT;
  } catch (const std::exception& error) {
    last_message = error.what();
    return TERCEL_INTERNAL_ERROR;
  }
}

extern "C" {

const char* tercel_last_error() { return last_message.c_str(); }

const char* tercel_version() {
  static const std::string kVersion(version());
  return kVersion.c_str();
}

const char* tercel_isa() {
  const char* name = nullptr;
  guarded([&] {
    static const std::string kName(isa());
    name = kName.c_str();
  });
  return name;
}

int tercel_thread_count() { return thread_count(); }

tercel_status tercel_set_thread_pool(int threads, const int* cpus, size_t cpu_count) {
  return guarded([&] {
    const std::span given = list(cpus, cpu_count, "cpus");
    set_thread_pool(threads, {given.begin(), given.end()});
  });
}

tercel_status tercel_set_log_handler(void (*handler)(const char* message, void* context), void* context) {
  return guarded([&] {
    if (handler == nullptr) return set_log_handler({});
    set_log_handler([=](std::string_view message) { handler(std::string(message).c_str(), context); });
  });
}
}

}  // namespace tercel::capi
