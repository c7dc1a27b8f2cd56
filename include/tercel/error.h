#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

/// Marks what the shared library exports. Everything else is hidden.
#define TERCEL_API __attribute__((visibility("default")))

namespace tercel {

enum class ErrorKind : std::uint8_t {
  kNotFound,         ///< A file does not exist.
  kFile,             ///< A file cannot be read or written.
  kInvalidModel,     ///< The model is damaged, or is no model at all.
  kUnsupported,      ///< The input is valid, but uses something that Tercel does not implement.
  kInvalidArgument,  ///< A buffer, picture or option does not fit.
  kLimit,            ///< A stated limit, or the memory that the process may use, would be exceeded.
  kTimeout,          ///< A run did not end in time.
  kCancelled,        ///< A job was cancelled, or belongs to the parent of a fork.
  kDevice,           ///< A camera or an accelerator failed, is gone, or belongs to the parent of a fork.
};

/// Every failure is one of these. `what()` names the file, node or tensor, and says what to do.
class TERCEL_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace tercel
